// A connection to timerd, made from the proto file alone.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const PROTO = new URL("../../protos/timerd/v1/timers.proto", import.meta.url);
const { TIMERD_ADDRESS = "127.0.0.1:50051", TIMERD_NAMESPACE, TIMERD_TOKEN } = process.env;

const options = { longs: Number, enums: String, defaults: true };
const { timerd } = grpc.loadPackageDefinition(protoLoader.loadSync(fileURLToPath(PROTO), options));

export const client = new timerd.v1.TimerService(
  TIMERD_ADDRESS,
  grpc.credentials.createInsecure(),
  {
    // Notice a dead connection, and come back soon after a restart.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 5_000,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2_000,
  },
);

export const metadata = new grpc.Metadata();
if (TIMERD_NAMESPACE) metadata.set("timerd-namespace", TIMERD_NAMESPACE);
if (TIMERD_TOKEN) metadata.set("authorization", `Bearer ${TIMERD_TOKEN}`);

// A proxy resets the stream when it loses the daemon, which gRPC reports as INTERNAL.
export const isUnavailable = ({ code, details }) =>
  code === grpc.status.UNAVAILABLE ||
  (code === grpc.status.INTERNAL && details.includes("RST_STREAM"));

/** Makes a call that changes something. Its request id makes it safe to resend, for up to 30 s. */
export async function change(rpc, fields) {
  const request = { ...fields, requestId: randomUUID() };
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      return await promisify(client[rpc]).call(client, request, metadata, { deadline });
    } catch (error) {
      if (!isUnavailable(error) || Date.now() + 250 > deadline) throw error;
      await sleep(250);
    }
  }
}

export function toDuration(seconds) {
  const whole = Math.trunc(seconds);
  return { seconds: whole, nanos: Math.trunc((seconds - whole) * 1e9) };
}

export const toDate = ({ seconds, nanos }) => new Date(seconds * 1e3 + nanos / 1e6);
