"""The service over HTTP: who may ask, what is refused, and the metrics."""

from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dotswarm import InputError
from dotswarm._service.server import listen, serving
from rig.service import Client

TOKEN = "sixteen-letters!"


@pytest.fixture
def service(start, folder):
    service = start(folder)
    service.advance()
    return service


@pytest.fixture
def serve(service):
    def on_loopback(token=None):
        listener = stack.enter_context(listen("127.0.0.1", 0, token))
        stack.enter_context(serving(service, listener, token))
        return Client(listener.getsockname()[1])

    with ExitStack() as stack:
        yield on_loopback


def samples(client):
    families = text_string_to_metric_families(client.request("/metrics").body.decode())
    return {
        (one.name, *one.labels.values()): one.value for each in families for one in each.samples
    }


def test_other_sites_can_neither_read_nor_act(serve, service):
    client, change = serve(), {"condition": "stopped"}
    for headers in (
        {"Host": f"rebound.invalid:{client.port}"},
        {"Host": "localhost.rebound.invalid"},
        {"Host": "["},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": f"http://127.0.0.1:{client.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        for path, body in (
            ("/api/status", None),
            ("/metrics", None),
            ("/api/machine/condition", change),
        ):
            assert client.request(path, body, headers).status == 403, headers
    form = {"Content-Type": "text/plain"}
    assert client.request("/api/machine/condition", change, form).status == 415
    assert client.request("/api/machine/condition?condition=stopped").status == 405
    assert service.machine.condition == "healthy"

    for host in ("localhost:9000", "[::1]:9000"):  # As through an SSH tunnel.
        own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert client.request("/api/machine/condition", change, own).status == 200
    assert service.machine.condition == "stopped"


def test_with_a_token_all_but_the_pages_files_need_it(serve):
    client, named = serve(TOKEN), {"Host": "pi.invalid"}
    for path, body in (("/api/status", None), ("/metrics", None), ("/api/record/stop", {})):
        for wrong in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
            assert client.request(path, body, named | {"Authorization": wrong}).status == 401
        assert (
            client.request(path, body, named | {"Authorization": f"Bearer {TOKEN}"}).status == 200
        )
    assert client.request("/", None, named).status == 200
    assert client.request("/page/../api/status").status == 401


def test_bad_requests_are_refused_with_their_cause(serve, service):
    client, before = serve(), service.status()
    for path, body, status, cause in (
        ("/api/record", {"label": "x" * 5000, "seconds": 1}, 413, "4,096 bytes at most"),
        ("/api/record", iter([b" " * 3000] * 2), 413, "4,096 bytes at most"),
        ("/api/record", "[" * 4000, 400, "not JSON"),
        ("/api/record", b"\xff", 400, "not JSON"),
        ("/api/record", "[]", 400, "label (text) and seconds (number)"),
        ("/api/record", {"label": "a", "seconds": True}, 400, "seconds (number)"),
        ("/api/record", {"label": "a", "seconds": float("nan")}, 400, "up to 86,400 seconds"),
        ("/api/record", {"label": "x" * 61, "seconds": 1}, 400, "60 characters at most"),
        ("/api/record", {"label": "a\nb\ud800", "seconds": 1}, 400, "printable"),
        ("/api/record", {"label": "unknown", "seconds": 1}, 400, "not 'unknown'"),
        ("/api/record/discard", {"id": "none"}, 400, "no such recording"),
        ("/api/train", {}, 400, "no recording"),
        ("/api/model", {"name": "../models/example-alarm"}, 400, "no model"),
        ("/api/model", {"name": ""}, 400, "no model"),
        ("/api/machine/power", {"board": "fan", "on": False}, 400, "The boards are"),
        ("/api/history?seconds=inf", None, 400, "seconds takes"),
        ("/page/../service.py", None, 404, "Not Found"),
    ):
        answer = client.request(path, body)
        assert (answer.status, cause in answer.json()["error"]) == (status, True), cause
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
    assert service.status() == before


def test_a_port_that_is_taken_is_named(serve):
    with pytest.raises(InputError, match=r"Cannot listen on port \d+ .* another --port"):
        listen("127.0.0.1", serve().port, None)


def test_the_metrics_follow_the_model_and_the_boards(serve, service):
    client = serve()
    service.machine.set_power("pipe", False)
    status, found = service.advance(2), samples(client)
    assert found["dotswarm_windows_total",] == 3
    assert (found["dotswarm_prediction", "healthy"], found["dotswarm_prediction", "stopped"]) == (
        1,
        0,
    )
    assert found["dotswarm_probability", "healthy"] == status["prediction"]["confidence"]
    assert found["dotswarm_board_state", "pipe", "missing"] == 1
    assert ("dotswarm_board_share_ratio", "pipe") not in found
    service.use("example-alarm")
    service.machine.set_condition("cavitation")
    service.advance(3)
    found = samples(client)
    assert found["dotswarm_alarm",] == 1
    assert found["dotswarm_board_score", "pump"] > found["dotswarm_alarm_threshold",]
