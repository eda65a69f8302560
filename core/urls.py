from django.urls import include, path, re_path

from core.api.schema import SchemaView
from core.api.views import no_such_route
from core.health import healthz

urlpatterns = [
    path("healthz", healthz),
    path("api/v1/openapi.json", SchemaView.as_view()),
    path("api/v1/", include("runs.api.urls")),
    re_path("^api/", no_such_route),
    path("", include("runs.console.urls")),
]
