from django.urls import URLPattern, re_path

from dashboard.compat.maddash import admin, bookmarks, views

_NUMBER = r"(?P<number>[0-9]{1,18})"

routes: list[URLPattern] = [
    re_path(r"^maddash/dashboards/?\Z", views.dashboards),
    re_path(r"^maddash/grids/?\Z", views.grids),
    re_path(r"^maddash/grids/", views.in_grid),
    re_path(r"^maddash/(?P<side>rows|columns)/?\Z", views.sites),
    re_path(r"^maddash/checks/?\Z", views.check_names),
    re_path(r"^maddash/report/?\Z", views.report),
    re_path(r"^maddash/events/?\Z", views.list_events),
    re_path(rf"^maddash/events/{_NUMBER}/?\Z", views.one_event),
    re_path(r"^maddash/admin/schedule/?\Z", admin.schedule),
    re_path(r"^maddash/admin/events/?\Z", admin.create_event),
    re_path(rf"^maddash/admin/events/{_NUMBER}/?\Z", admin.delete_event),
    re_path(r"^maddash-webui(?:/|/index\.cgi|/index\.html|/report\.cgi)?\Z", bookmarks.front),
    re_path(r"^maddash-webui/details\.cgi\Z", bookmarks.details),
    re_path(r"^(?:perfsonar-graphs|serviceTest)(?:/|/graphWidget\.cgi)?\Z", bookmarks.graphs),
]
