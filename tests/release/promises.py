"""Compares two releases' promises.

A promise is a name such as `POST /runs/claim > body > key`, with whether a caller must give it.
"""


def broken(released, now):
    """What would stop code that was written for the release. Each is named once, at its root."""

    def is_in(promises, name):
        owner = name.rpartition(" > ")[0]
        return not owner or owner in promises

    gone = [f"{name} is gone" for name in released if name not in now and is_in(now, name)]
    # What lies inside something new binds only those who use it.
    needed = [name for name in now if now[name] and not released.get(name) and is_in(released, name)]
    return sorted([*gone, *(f"{name} is now required" for name in needed)])


def of_openapi(document):
    found = {}

    def note(name, shape, *, is_input, needed=False):
        found[name] = found.get(name) or needed
        if "$ref" in shape:
            shape = document["components"]["schemas"][shape["$ref"].rpartition("/")[2]]
        for part in (*shape.get("allOf", ()), *shape.get("oneOf", ())):
            note(name, part, is_input=is_input)
        traits = [f"may be {value!r}" for value in shape.get("enum", ())]
        if "type" in shape:
            traits.append(f"as {shape['type']}")
        if is_input and shape.get("nullable"):
            traits.append("may be None")
        found.update({f"{name} > {trait}": False for trait in traits})
        for field, inner in shape.get("properties", {}).items():
            required = field in shape.get("required", ())
            note(f"{name} > {field}", inner, is_input=is_input, needed=is_input and required)
            if required and not is_input:
                found[f"{name} > {field} > always there"] = False
        for holder in ("items", "additionalProperties"):
            if isinstance(shape.get(holder), dict):
                note(f"{name} > each", shape[holder], is_input=is_input)

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            # Generated clients name their methods after it.
            found[route] = found[f"{route} > named {operation['operationId']}"] = False
            for given in operation.get("parameters", ()):
                name = f"{route} > {given['in']} {given['name']}"
                note(name, given["schema"], is_input=True, needed=given.get("required", False))
            body = operation.get("requestBody", {})
            for content in body.get("content", {}).values():
                note(f"{route} > body", content["schema"], is_input=True, needed=body.get("required", False))
            for status, response in operation["responses"].items():
                for media_type, content in response["content"].items():
                    note(f"{route} > {status} {media_type}", content["schema"], is_input=False)
    return found
