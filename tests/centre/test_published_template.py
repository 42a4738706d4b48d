import base64
import json

from tests.centre.people import scoped_token
from tests.pure.test_psconfig import OURS, template

PATH = "/psconfig/mesh.json"


def test_the_template_follows_the_mesh_and_names_no_archive(centre):
    assert "six" not in centre.anyone.get(PATH).json()["addresses"]
    centre.apply(OURS)

    published = centre.anyone.get(PATH).json()

    assert published["tasks"]["bulk"]["reference"]["display-task-name"] == "bulk"
    assert published["archives"] == {}
    assert centre.anyone.post(PATH).status_code == 405


def test_a_private_site_gives_the_template_only_to_readers(centre, settings):
    settings.PRIVATE = True
    basic = base64.b64encode(f"psconfig:{scoped_token(centre, 'read')}".encode()).decode()

    assert centre.anyone.get(PATH).status_code == 401
    assert centre.anyone.get(PATH, headers={"Authorization": f"Basic {basic}"}).status_code == 200


def test_the_calendar_does_not_show_perfsonar_hosts_as_idle(centre):
    centre.apply(json.dumps(template(kind="throughput")))

    page = centre.anyone.get("/calendar").content.decode()

    assert "books no test on 3 hosts" in page
    assert "0.0%" not in page
