"""A board's connections to the host: MQTT over Wi-Fi, ESP-NOW, and USB serial.

The modules `mqtt`, `espnow` and `serial` each have an `open_link(settings, address)`, which returns
a `Link` (see `interfaces.pyi`). A board imports only the one that its configuration names.
"""
