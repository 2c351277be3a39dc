"""Real work for some of the projects that try-wheels splits."""

WORK = {
    "numpy": "import numpy as n; assert n.allclose(n.linalg.inv(n.eye(99) * 2), n.eye(99) / 2)",
    "scipy": "from scipy import linalg, optimize as o; assert linalg.det([[2, 0], [0, 3]]) == 6\n"
    "assert abs(o.minimize(lambda x: (x[0] - 3) ** 2, [0], method='L-BFGS-B').x[0] - 3) < 1e-4",
    "pyarrow": "import pyarrow as a, pyarrow.parquet as p, pyarrow.dataset as d, pyarrow.flight\n"
    "p.write_table(a.table({'x': [1, 2]}), 't'); assert d.dataset('t').to_table()['x'].to_pylist() == [1, 2]",
    "pillow": "from PIL import Image, ImageFont\nfor kind in 'jpg', 'webp', 'tiff', 'avif', 'jp2':\n"
    " Image.new('RGB', (9, 9), 'red').save('a.' + kind); assert Image.open('a.' + kind).getpixel((4, 4))[0] > 240\n"
    "assert ImageFont.load_default(20).getlength('abc') > 20",
    "h5py": "import h5py; f = h5py.File('a', 'w'); f.create_dataset('x', data=[1, 2], compression='gzip')\n"
    "f.close(); assert list(h5py.File('a')['x']) == [1, 2]",
    "opencv-python-headless": "import cv2, numpy as n; image = n.full((9, 9), 7, 'uint8')\n"
    "assert (cv2.imdecode(cv2.imencode('.png', image)[1], 0) == 7).all()",
    "psycopg2-binary": "import psycopg2.extensions as e; assert e.parse_dsn('postgresql://h/db')['dbname'] == 'db'",
    "pyproj": "import pyproj; x, y = pyproj.Transformer.from_crs(4326, 3857).transform(0, 1); assert int(x) == 111319",
    "av": "import av, numpy as n; out = av.open('a.mp4', 'w'); s = out.add_stream('mpeg4'); s.width = s.height = 64\n"
    "out.mux(s.encode(av.VideoFrame(64, 64, 'yuv420p')) + s.encode()); out.close()\n"
    "assert len(list(av.open('a.mp4').decode())) == 1",
    "pygame": "import os; os.environ['SDL_VIDEODRIVER'] = 'dummy'; import pygame as g; g.font.init()\n"
    "assert g.font.Font(None, 20).render('abc', True, 'red').get_width() > 10",
    "vtk": "from vtkmodules.vtkFiltersSources import vtkSphereSource as S\n"
    "s = S(); s.Update(); assert s.GetOutput().GetNumberOfPoints() == 50",
    "pyzmq": "import zmq; c = zmq.Context(); a, b = c.socket(zmq.PAIR), c.socket(zmq.PAIR)\n"
    "a.bind('inproc://x'); b.connect('inproc://x'); a.send(b'hi'); assert b.recv() == b'hi'",
    "tensorflow-cpu": "import tensorflow as t; x = t.Variable(3.0)\nwith t.GradientTape() as tape: y = x * x\n"
    "assert tape.gradient(y, x) == 6; assert t.function(lambda a: a @ a)(t.ones((2, 2)))[0, 0] == 2",
    "onnxruntime": "import numpy as n, onnxruntime as o, onnxruntime.datasets as d\n"
    "s = o.InferenceSession(d.get_example('sigmoid.onnx'))\n"
    "assert (s.run(None, {'x': n.zeros((3, 4, 5), 'f')})[0] == 0.5).all()",
    "llvmlite": "import numba; assert numba.njit(lambda x: x + 1)(1) == 2",
    "pyside6-essentials": "import os; os.environ['QT_QPA_PLATFORM'] = 'offscreen'\n"
    "from PySide6 import QtWidgets as w; app = w.QApplication([]); b = w.QPushButton('x'); hits = []\n"
    "b.clicked.connect(lambda: hits.append(1)); b.click(); assert hits and not b.grab().isNull()",
    "casadi": "import pybammsolvers.idaklu, casadi as c; x = c.SX.sym('x')\n"
    "s = c.nlpsol('s', 'ipopt', {'x': x, 'f': (x - 3) ** 2}); assert abs(s(x0=0)['x'] - 3) < 1e-6",
    "cmeel-boost": "import eigenpy, numpy as n; assert n.allclose(eigenpy.Quaternion.Identity().matrix(), n.eye(3))",
    "openbabel-wheel": "from openbabel import pybel; m = pybel.readstring('smi', 'CCO'); assert m.formula == 'C2H6O'\n"
    "assert m.write('inchi').startswith('InChI=1S/C2H6O'); m.make3D(); assert len(m.atoms) == 9",
    "mypy": "from mypy import api; assert 'Incompatible types' in api.run(['-c', 'x: int = \"\"'])[0]",
}
# Packages that the work uses, and that link the project's libraries or call it.
COMPANIONS = {
    "llvmlite": ["numba"],
    "cmeel-boost": ["eigenpy"],
    "numpy": ["pytest", "hypothesis"],
    "scipy": ["pytest", "hypothesis"],
    **{name: ["numpy"] for name in ("pyarrow", "av", "h5py")},
}
# These pin the project, so they choose its version.
PINNED_BY = {"casadi": "pybammsolvers"}
SUITES = {
    "numpy": [
        "numpy.linalg",
        "numpy.fft",
        "numpy.polynomial",
        "numpy.tests.test_public_api",
        "numpy.tests.test_reloading",
    ],
    "scipy": [
        "scipy.linalg.tests.test_blas",
        "scipy.linalg.tests.test_decomp_lu",
        "scipy.integrate.tests.test_quadpack",
    ],
}
