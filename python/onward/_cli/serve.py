"""Serve models over HTTP, with OpenAI's API and KServe's."""

import argparse
import ipaddress
import os
import signal
import socket
import sys
from functools import partial

from onward import _extras
from onward._cli import flag_values, flags, language_models, sessions
from onward._cli.output import note, print_json
from onward._pooling import CHOICES
from onward._session import InferenceSession
from onward.errors import Fail, InvalidArgument

_KEY_VARIABLE = "ONWARD_API_KEY"


def _port(given: str) -> int:
    if not given.isdecimal() or int(given) > 65535:
        raise flag_values.expected("a number from 0 to 65535", given)
    return int(given)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add(parser, "model", "NAME=MODEL gives it a name", nargs="+")
    flags.add(parser, "--search", "for requests that do not set it")
    flags.add(
        parser,
        "--pooling",
        "for embeddings; default: what the model's files say, or else mean",
        choices=CHOICES,
    )

    add = parser.add_argument_group("who may connect, and how much they may ask").add_argument
    add(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="the address to listen on (default: 127.0.0.1)",
    )
    add(
        "--port",
        type=_port,
        default=8000,
        metavar="N",
        help="the port; 0 picks a free one (default: 8000)",
    )
    add(
        "--api-key",
        metavar="KEY",
        help=f"the key that clients must send (default: ${_KEY_VARIABLE})",
    )
    add("--insecure", action="store_true", help="let other machines in without a key")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a further name for the Host header, such as a proxy's; may be repeated",
    )
    add(
        "--max-body",
        type=flag_values.byte_count,
        default="16M",
        metavar="SIZE",
        help="the largest request to accept (default: 16M)",
    )
    add(
        "--max-requests",
        type=flag_values.positive,
        default=256,
        metavar="N",
        help="how many may be running or queued (default: 256)",
    )
    flags.add(
        language_models.add_arguments(parser),
        "--adapter",
        "for the first language model, and served as a model; NAME=FOLDER gives it a name; "
        "may be repeated",
        action="append",
        default=[],
    )


def _bind(host: str, port: int, *, may_be_public: bool) -> tuple[socket.socket, bool]:
    """Return a socket, and whether only this machine can reach it."""
    try:
        # With the protocol named, asyncio switches off the delay of small packets.
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP
        )[0]
        is_local = ipaddress.ip_address(address[0]).is_loopback
        if not is_local and not may_be_public:
            raise InvalidArgument(
                f"on '{host}' anyone who can reach this machine could use the server; set "
                f"{_KEY_VARIABLE} or --api-key, or allow that with --insecure"
            )
        listener = socket.socket(family, kind, protocol)
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise Fail(
            f"cannot listen on {host}:{port}: {error}; try another --host or --port"
        ) from None
    return listener, is_local


def main(arguments: argparse.Namespace) -> None:
    _extras.require("serve", purpose="the server")
    import uvicorn

    from onward._serving.catalog import Catalog, Loader, adapters_by_name
    from onward._serving.gate import Policy
    from onward._serving.routes import make_app

    key = os.environ.get(_KEY_VARIABLE) if arguments.api_key is None else arguments.api_key
    if key is not None and not key.strip():
        raise InvalidArgument(f"the API key is empty; give one, or unset {_KEY_VARIABLE}")
    may_be_public = key is not None or arguments.insecure
    listener, is_local = _bind(arguments.host, arguments.port, may_be_public=may_be_public)
    address, port = listener.getsockname()[:2]
    names = {name.lower() for name in arguments.allow_host}
    hosts = {"localhost", "127.0.0.1", "::1", address, arguments.host.lower(), *names}
    policy = Policy(
        hosts if is_local or names else None,
        key and key.strip(),
        arguments.max_body,
        arguments.max_requests,
    )
    open_session = partial(
        InferenceSession, sess_options=sessions.options_of(arguments), providers=arguments.provider
    )
    loader = Loader(
        partial(language_models.load, arguments),
        open_session,
        arguments.variant or "",
        arguments.quantize is not None,
        CHOICES.get(arguments.pooling),
        dict(arguments.search),
        adapters_by_name(arguments.adapter),
    )
    with listener:
        catalog = Catalog()
        for model in arguments.model:
            catalog.add(model, loader)
        if loader.adapters and not catalog.language:
            raise InvalidArgument("--adapter is for a language model, and none is served")
        config = uvicorn.Config(
            make_app(catalog, policy),
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
        )
        server = uvicorn.Server(config)
        # uvicorn lets the running requests finish, and then passes the signal on to this handler.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener.listen(config.backlog)
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        if arguments.json:
            print_json({"url": url, "models": catalog.summaries})
            sys.stdout.flush()
        else:
            for name, summary in catalog.summaries.items():
                note(f"{name}: {summary}")
            note(f"Listening on {url}")
        server.run([listener])
