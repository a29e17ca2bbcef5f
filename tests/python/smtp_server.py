"""aiosmtpd on loopback, for the user ada. It prints its port, and writes each mail, after its recipients, to a file in its folder.

Its arguments are that folder, the password, and perhaps `smtp` or `smtps` with the folder of a certificate, which makes it demand TLS.
It refuses mail for nobody@, and never answers one for silent@.
"""

import asyncio
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

FOLDER, PASSWORD = Path(sys.argv[1]), sys.argv[2].encode()


class Handler:
    async def handle_DATA(self, _server: SMTP, _session: Session, envelope: Envelope) -> str:
        recipients = " ".join(envelope.rcpt_tos)
        if "nobody@" in recipients:
            return "550 No such user"
        (FOLDER / str(len(list(FOLDER.iterdir())))).write_bytes(recipients.encode() + b"\n" + envelope.original_content)
        if "silent@" in recipients:
            await asyncio.Event().wait()
        return "250 OK"


def check(_server: SMTP, _session: Session, _envelope: Envelope, _mechanism: str, given: LoginPassword) -> AuthResult:
    return AuthResult(success=given == (b"ada", PASSWORD), handled=False)


async def main() -> None:
    secured = {}
    if sys.argv[3:]:
        scheme, folder = sys.argv[3:]
        secured[scheme] = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        secured[scheme].load_cert_chain(f"{folder}/cert.pem", f"{folder}/key.pem")
    upgrade = {"tls_context": secured.get("smtp"), "require_starttls": "smtp" in secured}

    def connect() -> SMTP:
        return SMTP(Handler(), hostname="localhost", authenticator=check, auth_required=True, auth_require_tls=False, **upgrade)

    server = await asyncio.get_running_loop().create_server(connect, "127.0.0.1", 0, ssl=secured.get("smtps"))
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
