"""The fast path: a worker's usual requests, with no transaction around them and one statement that writes.

It has no rules of its own, and keeps nothing about a run. It reads the run without a lock, calls the ordinary
serializers and services, collects their writes, and commits them on condition that nobody has written to the
run meanwhile and that the token still holds. At anything else, a refusal included, it writes nothing, and the
ordinary view starts from the beginning.
"""
