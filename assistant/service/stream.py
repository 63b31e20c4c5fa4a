"""The WebSocket: partial results while audio arrives, and then the answer."""

import asyncio
from contextlib import ExitStack, suppress

from fastapi import WebSocket, WebSocketDisconnect

from assistant.service.audio import PcmStream
from assistant.service.guard import admitted, refusing
from assistant.service.messages import Answer, Opening
from assistant.service.options import Refusal
from assistant.service.site import Site

OPENING_SECONDS = 5.0
_PROTOCOL = 'Send {"rate": 16000}, then 16-bit PCM in binary messages, then the text `end`'


async def stream(socket: WebSocket, user: str) -> None:
    site: Site = socket.app.state.site
    await socket.accept()
    status = 499  # As nginx counts a client that leaves.
    last: dict[str, object]
    with suppress(WebSocketDisconnect):
        try:
            with refusing():
                answer = await _listen(site, socket, user)
            status, last = 200, {"answer": answer.model_dump(mode="json")}
        except Refusal as refusal:
            status, last = refusal.status, {"status": refusal.status, "detail": str(refusal)}
        await socket.send_json(last)
        await socket.close(1000 if status == 200 else 4000 + status)
    site.metrics.requests.labels("stream", status).inc()


async def _listen(site: Site, socket: WebSocket, user: str) -> Answer:
    now, limits = asyncio.get_running_loop().time, site.limits
    opening = Opening.model_validate_json(await _receive(socket, OPENING_SECONDS))
    site.tokens.check(socket.headers, user, opening.token)
    with admitted(site, user), site.expecting(user) as name, ExitStack() as stack:
        audio = PcmStream(opening.rate, site.rate, limits.max_seconds)
        turn, told, waited = await site.prepare(user, name, opening), "", 0.0
        listening = site.recogniser.listening(turn.profile, turn.classes.fillers)
        listener = await site.compute(stack.enter_context, listening)
        while True:
            # Only the time spent waiting for the client counts against it.
            since = now()
            piece = await _receive(socket, limits.max_wait + min(audio.seconds - waited, 0))
            waited += now() - since
            if isinstance(piece, str):
                break
            if (text := await site.compute(listener.hear, audio.add(piece))) != told:
                await socket.send_json({"partial": (told := text)})
        if piece.strip() != "end":
            raise Refusal(422, "A text message is not `end`", _PROTOCOL)
        stack.close()
        return await site.answer(turn, audio.finish())


async def _receive(socket: WebSocket, seconds: float) -> str | bytes:
    try:
        message = await asyncio.wait_for(socket.receive(), seconds)
    except TimeoutError:
        raise Refusal(408, "The stream has stalled", _PROTOCOL) from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message["bytes"] if message.get("text") is None else message["text"]
