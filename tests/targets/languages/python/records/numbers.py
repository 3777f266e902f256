def read(data):
    if len(data) >= 8 and int.from_bytes(data[:8], "little") == 0x1BADC0DE5EEDF00D:
        return data[len(data)]
    return 0
