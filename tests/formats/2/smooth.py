import struct


class Smooth:
    search = {"rate": {"low": 0.1, "high": 1}, "gain": {"low": 0.9, "high": 1.1}}

    def __init__(self, *, rate: float = 0.5, gain: float = 1.0, level: float = 20.0):
        self.rate, self.gain, self.level = rate, gain, level

    def step(self, value):
        self.level += self.rate * (value - self.level)
        return self.gain * self.level

    def save(self, file):
        file.write(struct.pack("<3d", self.rate, self.gain, self.level))

    @classmethod
    def load(cls, file):
        rate, gain, level = struct.unpack("<3d", file.read())
        return cls(rate=rate, gain=gain, level=level)
