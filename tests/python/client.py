"""A player that knows Outrigger only through `proto/`."""

import queue
import sys
import time
from pathlib import Path

import grpc

sys.path.insert(0, str(Path(__file__).parents[2] / "proto"))
gateway, gateway_grpc = grpc.protos_and_services("outrigger/v1/gateway.proto")
play, play_grpc = grpc.protos_and_services("outrigger/v1/play.proto")
value = grpc.protos("outrigger/v1/value.proto")

WORLD = 1


def join(channel):
    while True:
        try:
            request = gateway.JoinRequest(guest_name="pia")
            return gateway_grpc.GatewayStub(channel).Join(request)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(0.1)


def whole_ticks(frames):
    tick = play.ServerFrame()
    for frame in frames:
        tick.MergeFrom(frame)
        if frame.tick:
            yield tick
            tick = play.ServerFrame()


def main(address):
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    outgoing = queue.SimpleQueue()
    hello = play.Hello(protocol_version=1, ticket=join(channel).ticket)
    outgoing.put(play.ClientFrame(hello=hello))
    ticks = whole_ticks(play_grpc.PlayStub(channel).Connect(iter(outgoing.get, None)))

    first = next(ticks)
    ids = {added.name: added.id for added in first.added if added.parent == WORLD}
    for column in first.columns:
        if column.name == "value" and ids["answer"] in column.instances:
            position = list(column.instances).index(ids["answer"])
            print("answer =", column.numbers[position])

    frame = play.ClientFrame(tick=1)
    fire = frame.messages.add().fire
    fire.remote = ids["shout"]
    fire.args.values.add(text="hello")
    fire.args.values.add(vec3=value.Vec3(x=1, y=2, z=3))
    call = frame.messages.add().call
    call.remote, call.id = ids["total"], 7
    prices = call.args.values.add().table.entries["prices"].list.values
    prices.extend([value.Value(number=5), value.Value(number=7)])
    outgoing.put(frame)

    answers = (message.answer for tick in ticks for message in tick.messages)
    total, details = next(it for it in answers if it.call == 7).results.values
    print("total =", total.number, details.table.entries["currency"].text)
    outgoing.put(None)


if __name__ == "__main__":
    main(sys.argv[1])
