import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import dotswarm
from dotswarm._links import ports
from dotswarm._settings import records


@pytest.fixture
def plug(monkeypatch):
    def plug(**serial_numbers):
        present = [
            SimpleNamespace(device=port, vid=0x1A86, pid=2, serial_number=number)
            for port, number in serial_numbers.items()
        ]
        monkeypatch.setattr(ports, "usb_ports", lambda: present)

    return plug


def test_boards_are_found_on_new_ports_and_strangers_are_left_alone(plug):
    plug(COM3="A", COM4=None, COM5="G")
    for port, link in (("COM3", "serial"), ("COM4", "serial"), ("COM5", "gateway")):
        known = records.FlashedBoard("b", link, port, ports.identities()[port])
        records.remember_board(port, known, "serial://")
    plug(COM3="stranger", COM4=None, COM7="A", COM8=None, COM9="G")
    assert records.flashed_ports("serial", ports.identities()) == ["COM4", "COM7"]
    assert records.flashed_ports("gateway", ports.identities()) == ["COM9"]
    plug()
    with pytest.raises(dotswarm.LinkError, match="plug one in, or name its port"):
        dotswarm.connect("serial://")


@pytest.mark.parametrize(("text", "message"), [("[1", "mend it"), ('{"version": 2}', "upgrade")])
def test_records_that_cannot_be_read_are_never_overwritten(text, message):
    path = Path(os.environ["DOTSWARM_CONFIG"], "records.json")
    path.write_text(text)
    with pytest.raises(dotswarm.InputError, match=message):
        records.remember_broker("mqtt://127.0.0.1/lab")
    assert path.read_text() == text
