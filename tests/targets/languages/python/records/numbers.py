def read(data):
    if int.from_bytes(data[:8], "little") == 0x1BADC0DE5EEDF00D:
        return data[len(data)]
    return 0
