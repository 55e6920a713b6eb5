"""Every rule about timers. No I/O, clock, protobuf or asyncio: the time is handed in."""
