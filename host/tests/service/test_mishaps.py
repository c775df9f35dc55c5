"""Predictions go on when the disk is full, and when a broker is lost."""

import sqlite3
import sys
import threading
from contextlib import closing
from functools import partial

import pandas as pd
import pytest

import dotswarm
from dotswarm._links.mqtt import MqttLink
from dotswarm._monitor.home_assistant import HomeAssistant
from dotswarm._provision import config
from dotswarm._service.plan import Settings
from dotswarm._service.service import Service
from dotswarm._simulation.processes.boards import SSID, WIFI_PASSWORD
from rig.service import ServiceProcess


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_a_disk_that_takes_no_byte_stops_only_the_writing(folder, eventually):
    import resource

    def limit_files(size):
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def label():
        return (service.status()["prediction"] or {}).get("label")

    # Its standard error is pytest's file, so the notes cannot be written either.
    with closing(ServiceProcess(folder.parent)) as service:
        eventually(label)
        limit_files(0)
        service.request("/api/record", {"label": "lost", "seconds": 5})
        assert "Cannot write" in eventually(lambda: service.status()["recording"]["error"])
        assert "Cannot write" in service.request("/api/model", {"name": None}).json()["error"]
        assert "Predictions go on" in eventually(lambda: service.status()["problems"])[0]
        service.request("/api/machine/condition", {"condition": "stopped"})
        eventually(lambda: label() == "stopped")
        assert service.request("/api/history").json()["latest"][0]["label"] == "stopped"
        limit_files(resource.RLIM_INFINITY)
        windows = service.status()["windows"]
        assert service.close() == 0
    with closing(sqlite3.connect(folder / "history.sqlite")) as database:
        assert database.execute("SELECT sum(windows) FROM spans").fetchone()[0] >= windows


def test_home_assistant_follows_the_service_which_outlasts_its_broker(
    start, folder, broker, eventually
):
    def shows(**wanted):
        service.advance()
        return all(states.get(name) == state for name, state in wanted.items())

    def hear(topic, payload, is_retained):
        states[topic.partition("/states/")[2].replace("/", "_")] = payload.decode()

    states, link = {}, MqttLink(broker.account, addresses=())
    link.subscribe("dotswarm/local/states/#", hear)
    link.open(print, 30)
    with closing(link), HomeAssistant(broker.account.url, 2, 30) as home:
        service = start(folder, home=home)
        eventually(lambda: shows(prediction="healthy", availability="online"))
        broker.child.kill()
        service.machine.set_condition("cavitation")
        service.machine.set_power("motor", False)
        assert service.advance(3)["prediction"]["label"] == "cavitation"
        assert "Home Assistant is not" in eventually(lambda: service.status()["problems"])[0]
        broker.start()
        eventually(lambda: shows(prediction="cavitation", motor_online="OFF"))
        assert service.status()["problems"] == []
        service.use("example-alarm")
        eventually(lambda: shows(alarm="ON", prediction=""))


@pytest.mark.slow
def test_real_micropython_is_served_from_when_its_broker_is_up_and_again_after_its_loss(
    tmp_path, processes, broker, eventually
):
    def problem():
        return "".join(service.status()["problems"])

    def is_predicting():
        prediction = service.status()["prediction"]
        return prediction and prediction["label"] == "healthy" and not prediction["missing"]

    link = config.for_mqtt(broker.account, SSID, WIFI_PASSWORD)
    roles = {"roles": ["store", "pooling", "encoder", "alarms", "sensors"], "sensors": {"adc": [1]}}
    for name in ("b0", "b1"):
        processes.add(config.complete(name, 8192, link) | roles, adc={"1": 5})
    table = pd.DataFrame({"left": [5] * 10, "right": [5] * 10})
    dotswarm.AnomalyDetector(views={"b0": ["left"], "b1": ["right"]}).fit(table).save(
        tmp_path / "m"
    )
    broker.child.kill()
    connect = partial(dotswarm.connect, f"{broker.account.url}?boards=2")
    with closing(Service(tmp_path, connect, Settings(rate=2), tmp_path / "m")) as service:
        (thread := threading.Thread(target=service.run)).start()
        try:
            eventually(lambda: "Cannot reach a broker" in problem())
            assert [board["state"] for board in service.status()["boards"]] == ["missing"] * 2
            broker.start()
            eventually(is_predicting, 90)
            eventually(lambda: all(board["uptime"] for board in service.status()["boards"]), 60)
            broker.child.kill()
            eventually(lambda: "is down" in problem())
            broker.start()
            eventually(lambda: is_predicting() and not problem(), 90)
        finally:
            service.live.stop()
            thread.join()
