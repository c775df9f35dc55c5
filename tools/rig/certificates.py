"""A private authority, and a broker's certificate from it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def issue(folder: Path, host: str) -> tuple[Path, str]:
    """Make both certificates; return the authority's file, and Mosquitto's settings for `host`."""
    folder.mkdir()
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("authority", host)}
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    for name, key in keys.items():
        is_authority = name == "authority"
        usage = x509.KeyUsage(True, False, False, False, False, is_authority, False, False, False)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(1),
            not_valid_after=now + timedelta(1),
        )
        for extension, critical in (
            (x509.BasicConstraints(is_authority, None), True),
            (usage, True),
            (x509.SubjectAlternativeName([x509.DNSName(name)]), False),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (
                x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["authority"].public_key()),
                False,
            ),
        ):
            builder = builder.add_extension(extension, critical)
        certificate = builder.sign(keys["authority"], hashes.SHA256())
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    secret = keys[host].private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "key.pem").write_bytes(secret)
    return folder / "authority.pem", f"certfile {folder / host}.pem\nkeyfile {folder / 'key.pem'}\n"
