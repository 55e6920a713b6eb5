"""Every rule about timers, behind `engine.Engine`. No I/O, clock, protobuf or asyncio."""
