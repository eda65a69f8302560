from django.urls import path

from runs.console import agents, audit, bulk, deciding, overview, queue, run_list, run_page, signin

urlpatterns = [
    path("", queue.show, name="queue"),
    path("sign-in", signin.explain, name="sign-in-help"),
    path("sign-in/<str:secret>", signin.sign_in),
    path("sign-out", signin.sign_out, name="sign-out"),
    path("escalations/<slug:action>", queue.sort_out, name="triage"),
    path("bulk/preview", bulk.preview, name="bulk-preview"),
    path("bulk", bulk.apply, name="bulk"),
    path("cleanup", run_list.cleanup, name="cleanup"),
    path("overview", overview.show, name="overview"),
    path("audit", audit.show, name="audit"),
    path("audit.csv", audit.export, name="audit-export"),
    path("agents", agents.show, name="agents"),
    path("agents/add", agents.add, name="add-agent"),
    path("agents/tokens", agents.issue, name="issue-token"),
    path("agents/tokens/<int:token_id>/revoke", agents.revoke, name="revoke-token"),
    path("runs", run_list.runs, name="runs"),
    path("runs/<uuid:run_id>", run_page.show, name="run"),
    path("runs/<uuid:run_id>/history", run_page.history, name="history"),
    path("runs/<uuid:run_id>/checkpoints", run_page.checkpoints, name="checkpoints"),
    path("runs/<uuid:run_id>/reveal", run_page.reveal, name="reveal"),
    path("runs/<uuid:run_id>/<slug:action>", deciding.decide, name="decide"),
    path("runs/<uuid:run_id>/effects/<uuid:effect_id>/<slug:action>", deciding.decide, name="decide"),
]
