"""What Home Assistant hears of a fleet, through a real broker."""

import json
import math
import queue
import re
import tracemalloc
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

import dotswarm
from dotswarm._core.health import Health
from dotswarm._links.mqtt import MqttLink
from dotswarm._monitor.home_assistant import BoardStatus, HomeAssistant
from dotswarm._monitor.home_assistant.hold import Held

DISCOVERY = r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config"  # What its documentation allows.
AVAILABILITY = "dotswarm/local/states/availability"
LEFT, RIGHT = BoardStatus("left", True), BoardStatus("right", True)


class Subscriber:
    """Hears all that a broker carries, and reads entities from it as Home Assistant does."""

    def __init__(self, account):
        self.heard, self._marks = [], queue.Queue()
        self.link = MqttLink(account, addresses=())
        self.link.subscribe("#", self._hear)
        self.link.open(print, 30)
        self.link.publish("mark", b"")  # It follows the retained messages.
        self._marks.get(timeout=30)

    def _hear(self, topic, payload, is_retained):
        if topic == "mark":
            self._marks.put(None)
        else:
            self.heard.append((topic, payload.decode()))

    @property
    def latest(self):
        return {topic: text for topic, text in dict(self.heard[:]).items() if text}

    def configs(self):
        return {t: json.loads(text) for t, text in self.latest.items() if t.endswith("/config")}

    def states(self):
        latest, states = self.latest, {}
        for one in self.configs().values():
            is_available = latest.get(one["availability_topic"]) == "online"
            state = latest.get(one["state_topic"]) if is_available else "unavailable"
            states[f"{one['device']['name']}: {one['name']}"] = state
        return states

    def history(self, name):
        return [text for topic, text in self.heard[:] if topic == f"dotswarm/local/states/{name}"]

    def close(self):
        self.link.close()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def subscribe(broker, stack):
    return lambda: stack.enter_context(closing(Subscriber(broker.account)))


@pytest.fixture
def start(broker, stack):
    def start(hold=0, boards=(LEFT,), options=""):
        home = stack.enter_context(HomeAssistant(broker.account.url + options, hold, 30))
        home.set_model("prediction")
        home.report_boards(boards, 0)
        return home

    return start


def held(seconds, reports):
    """Return a held value after each of some reports, which are a second apart."""
    value = Held(seconds)
    return "".join(
        (value.report(one, time), value.value or "?")[1] for time, one in enumerate(reports)
    )


@pytest.mark.parametrize(
    ("seconds", "reports", "values"),
    [
        (0, "abba", "abba"),
        (2, "aaabbabbbb", "??aaaaaabb"),
        (2, "aaacbbb", "??aaaab"),
        (2, "aaabcbcbcccc", "??aaaaa???cc"),
    ],
)
def test_a_change_counts_once_it_has_lasted_the_hold(seconds, reports, values):
    assert held(seconds, reports) == values


def test_a_clock_that_is_set_back_does_not_freeze_a_state():
    value = Held(2, "a")
    assert [value.report("b", time) for time in (1000, 5, 6, 7)] == [False, False, False, True]


def test_a_label_is_published_once_for_each_change_that_lasts(start, subscribe, eventually):
    heard, home = subscribe(), start(hold=2)
    for time, label in enumerate("aaaaabaaabbbbbccc"):
        home.report_model(label, time, {"confidence": time / 100, "score": math.nan})
    eventually(lambda: heard.states().get("local: Prediction") == "c")
    assert heard.history("prediction") == ["None", "a", "b", "c"]
    (_, attributes), (_, state) = heard.heard[-2:]
    assert (state, json.loads(attributes)) == (
        "c",
        {"confidence": 0.16, "score": None, "label": "c"},
    )


def test_a_boards_health_is_held_and_its_figures_are_paced(start, subscribe, eventually):
    heard, home = subscribe(), start(hold=2, boards=[])
    for time in range(200):
        is_online = time != 10 and time < 150
        health = Health(signal=-40 - time // 4) if is_online else Health()
        fault = "channel x is stuck" if time > 100 else ""
        home.report_boards([BoardStatus("left", is_online, fault, health)], time)
    eventually(lambda: heard.states().get("local left: Signal") == "None")
    assert heard.history("left_online") == ["ON", "OFF"]
    assert heard.history("left_fault") == ["OFF", "ON"]
    assert json.loads(heard.history("left_fault/attributes")[-1]) == {"cause": "channel x is stuck"}
    assert heard.history("left_signal") == ["-40", "-55", "-65", "None"]  # At 0, 60, 103 and 152 s.


def test_any_label_gives_a_state_of_its_own(start, subscribe, eventually):
    heard, home = subscribe(), start()
    long = "ü" * 300
    labels = ["None", "unknown", "unavailable", "", "{{ 1 }}", "a\0b", long + "1", long + "2", "é"]
    for label in labels:
        home.report_model(label, 0)
    eventually(lambda: heard.states().get("local: Prediction") == "é")
    states = heard.history("prediction")[1:]
    assert states[:6] == ['"None"', '"unknown"', '"unavailable"', '""', "{{ 1 }}", "a\\x00b"]
    assert [len(state) for state in set(states[6:8])] == [255, 255]
    assert [
        json.loads(one)["label"] for one in heard.history("prediction/attributes")[1:]
    ] == labels


def test_any_name_gives_entities_of_its_own(start, subscribe, eventually):
    names = ["a b", "a_b", "a-20b", "a/#", "+", "küche", "{{ x }}", "a", "a_online", "alarm"]
    heard = subscribe()
    start(boards=[BoardStatus(name, True) for name in names])
    wanted = {f"local {name}: Connection": "ON" for name in names}
    eventually(lambda: wanted.items() <= heard.states().items())
    configs = heard.configs()
    assert all(re.fullmatch(DISCOVERY, topic, re.ASCII) for topic in configs)
    assert not [key for config in configs.values() for key in config if "template" in key]
    for key in ("unique_id", "state_topic"):
        assert len({config[key] for config in configs.values()}) == len(configs)


def test_a_former_models_and_a_former_boards_entities_are_removed(start, subscribe, eventually):
    heard, home = subscribe(), start(boards=[LEFT, RIGHT])
    eventually(lambda: "local right: Connection" in heard.states())
    home.set_model("alarm")
    home.report_boards([LEFT], 1)
    home.report_model(True, 1, {"board": "left"})
    eventually(lambda: heard.states().get("local: Alarm") == "ON")
    assert not [topic for topic in subscribe().latest if re.search("right|prediction", topic)]


def test_a_new_run_removes_only_what_it_knows_to_be_gone(start, subscribe, broker, eventually):
    start(boards=[LEFT, RIGHT]).close()
    heard = subscribe()
    eventually(lambda: heard.latest.get(AVAILABILITY) == "offline")
    assert set(heard.states().values()) == {"unavailable"}
    with HomeAssistant(broker.account.url, timeout=30) as home:
        home.set_model("alarm")
        eventually(lambda: not any("prediction" in topic for topic in heard.latest))
        assert "local right: Connection" in heard.states()
        home.report_boards([LEFT], 0)
        eventually(lambda: not any("right" in topic for topic in heard.latest))
    assert [
        topic for topic, text in heard.heard if re.search("left.*config", topic) and not text
    ] == []


def test_a_birth_message_has_everything_published_again(start, subscribe, eventually):
    heard = subscribe()
    start(options="?prefix=my/home").report_model("a", 0)
    eventually(lambda: heard.states().get("local: Prediction") == "a")
    before = heard.latest
    assert "my/home/sensor/dotswarm_local/prediction/config" in before
    heard.heard.clear()
    heard.link.publish("homeassistant/status", b"online")
    eventually(lambda: heard.latest == before | {"homeassistant/status": "online"})


def test_a_late_will_and_a_cleared_entity_are_put_right(start, subscribe, eventually):
    heard = subscribe()
    start().report_model("a", 0)
    eventually(lambda: heard.states().get("local: Prediction") == "a")
    topic, before = "homeassistant/sensor/dotswarm_local/prediction/config", heard.latest
    heard.link.publish(AVAILABILITY, b"offline", retain=True)
    heard.link.publish(topic, b"", retain=True)
    eventually(lambda: (topic, "") in heard.heard and heard.latest == before)


def test_a_lost_service_leaves_its_entities_unavailable(start, subscribe, eventually):
    heard, home = subscribe(), start()
    eventually(lambda: heard.latest.get(AVAILABILITY) == "online")
    home._link._client.socket().shutdown(2)  # As when its process is killed.
    eventually(lambda: heard.history("availability")[:3] == ["online", "offline", "online"])


def test_a_lost_broker_costs_no_memory_and_gets_the_present_when_it_is_back(
    start, subscribe, broker, eventually, caplog
):
    broker.child.kill()
    home = start()
    tracemalloc.start()
    try:
        for time in range(300):
            home.report_model(f"label {time}", time)
            home.report_boards([replace(LEFT, name=f"board {time}")], time)
        held_by_us = tracemalloc.Filter(True, "*dotswarm*"), tracemalloc.Filter(True, "*paho*")
        traces = tracemalloc.take_snapshot().filter_traces(held_by_us).traces
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in traces) < 30_000
    assert caplog.text.count("Home Assistant is not being told") == 1
    for label in ("label 299", "later"):  # This broker forgets what it retained.
        home.report_model(label, 300)
        broker.start()
        with closing(Subscriber(broker.account)) as heard:
            eventually(lambda label=label: heard.states().get("local: Prediction") == label)
            assert heard.history("prediction") == [label]
        broker.child.kill()


def test_a_wrong_password_is_an_error(broker):
    with pytest.raises(dotswarm.LinkError, match="Check the user and password"):
        HomeAssistant(replace(broker.account, password="wrong").url, timeout=30)


@pytest.mark.parametrize(
    ("url", "hold", "cause"),
    [
        ("127.0.0.1", 0, "takes its broker"),
        ("http://127.0.0.1:8123", 0, "takes its broker"),
        ("mqtt://127.0.0.1/a+b", 0, "fleet's name"),
        ("mqtt://127.0.0.1/a?prefix=home/%23", 0, "discovery prefix"),
        ("mqtt://127.0.0.1/a?prefx=home", 0, "no option 'prefx'"),
        ("mqtt://127.0.0.1/a", -1, "--hold takes"),
        ("mqtt://127.0.0.1/a", math.nan, "--hold takes"),
    ],
)
def test_bad_settings_are_refused_before_connecting(url, hold, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        HomeAssistant(url, hold)
