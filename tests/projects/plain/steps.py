OPTIONS = []


def generate():
    pass
