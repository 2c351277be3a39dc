"""Real work for some of the projects that try-wheels splits. What it prints must be the same whole and split."""

_SCRIPTS = """
import importlib.metadata, os, subprocess, sys
def script(name, *arguments):
    done = subprocess.run([os.path.join(sys.prefix, 'bin', name), *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout
def try_every_script(project):
    for entry in importlib.metadata.distribution(project).entry_points.select(group='console_scripts'):
        status, output = script(entry.name, '--help')
        print(entry.name, status, bool(output))
"""
_OPENCOLORIO = """
import PyOpenColorIO as ocio
config = ocio.Config.CreateFromFile('ocio://default')
print(config.getProcessor('ACEScg', 'ACES2065-1').getDefaultCPUProcessor().applyRGB([0.1, 0.2, 0.3]))
open('config.ocio', 'w').write(config.serialize())
status, output = script('ociocheck', '--iconfig', 'config.ocio')
assert status == 0 and 'passed' in output, output
try_every_script('opencolorio')
"""
_OPENIMAGEIO = """
import OpenImageIO as oiio
assert script('oiiotool', '--pattern', 'constant:color=1,0,0', '8x8', '3', '-o', 'red.exr')[0] == 0
image = oiio.ImageBuf('red.exr')
assert image.getpixel(4, 4) == (1, 0, 0) and image.write('red.png')
print(oiio.get_string_attribute('format_list'))
try_every_script('openimageio')
"""
_VTK = """
import sys
from vtkmodules.vtkFiltersSources import vtkSphereSource
sphere = vtkSphereSource()()
# Only the import hook gives data sets this class, and these attributes.
assert 'vtkmodules.util.data_model' in sys.modules and sphere.point_data['Normals'].shape == (50, 3)
import vtk
print(type(sphere), sorted(dir(sphere)), sorted(dir(vtk)))
contour = vtk.vtkContourFilter(); contour.SetValue(0, 150)
surface = (vtk.vtkRTAnalyticSource() >> contour >> vtk.vtkDecimatePro())()
vtk.vtkXMLPolyDataWriter(file_name='a.vtp', input_data=surface).Write()
assert vtk.vtkXMLPolyDataReader(file_name='a.vtp')().number_of_cells == surface.number_of_cells > 100
print(surface.number_of_cells, surface.bounds)
"""
_PYOPENMS = """
import pyopenms as ms
print(ms.AASequence.fromString('PEPTIDEM(Oxidation)').getMonoWeight())
spectrum = ms.MSSpectrum(); spectrum.set_peaks(([100.0, 200.0], [1.0, 2.0]))
run = ms.MSExperiment(); run.addSpectrum(spectrum); ms.MzMLFile().store('a.mzML', run)
again = ms.MSExperiment(); ms.MzMLFile().load('a.mzML', again); assert again[0].size() == 2
"""
_GALSIM = """
import ctypes, os, galsim
image = galsim.Convolve(galsim.Sersic(2, half_light_radius=1), galsim.Moffat(3, fwhm=1)).drawImage(scale=0.3)
print(round(image.FindAdaptiveMom().moments_sigma, 4), galsim.Bandpass('LSST_r.dat', 'nm').effective_wavelength)
assert os.path.isfile(galsim.lib_file) and ctypes.CDLL(galsim.lib_file)
assert os.path.isfile(os.path.join(galsim.include_dir, 'GalSim.h'))
"""
_OPENMM = """
import openmm as mm, openmm.app
print(sorted(mm.Platform.getPlatform(index).getName() for index in range(mm.Platform.getNumPlatforms())))
assert openmm.app.ForceField('tip3p.xml')
system = mm.System(); system.addParticle(1); system.addParticle(1)
bond = mm.HarmonicBondForce(); bond.addBond(0, 1, 1, 2); system.addForce(bond)
context = mm.Context(system, mm.VerletIntegrator(0.001), mm.Platform.getPlatformByName('CPU'))
context.setPositions([(0, 0, 0), (2, 0, 0)]); context.getIntegrator().step(10)
print(round(context.getState(getEnergy=True).getPotentialEnergy()._value, 4))
"""
# No cluster is started: `ray.init` asks cloud providers' addresses about the machine.
_RAY = """
import ray, ray._private.services as services, ray._raylet as core
job = ray.JobID.from_int(7); assert ray.cloudpickle.loads(ray.cloudpickle.dumps(job)) == job
packed = core.MessagePackSerializer.dumps({'a': [1, 2]})
assert core.MessagePackSerializer.loads(packed) == {'a': [1, 2]}
print(ray.TaskID.for_driver_task(job), script('ray', '--version'))
for program in services.RAYLET_EXECUTABLE, services.GCS_SERVER_EXECUTABLE:
    print(subprocess.run([program, '--version'], capture_output=True, text=True, check=True).stdout)
"""
_MITSUBA = """
import mitsuba as mi
mi.set_variant('scalar_rgb')
scene = mi.cornell_box(); scene['sensor']['film'].update(width=16, height=16)
image = mi.render(mi.load_dict(scene), spp=4)
assert 0.05 < sum(image.array) / len(image.array) < 1 and mi.Bitmap(image).write('box.exr') is None
print(mi.variants(), script('mitsuba', '--help')[0])
"""
_DRJIT = """
import drjit as dr
from drjit.scalar import Array3f, Matrix3f
print(dr.norm(Array3f(3, 4, 0)), dr.det(Matrix3f(2)), dr.has_backend(dr.JitBackend.LLVM))
assert os.path.isdir(dr.get_cmake_dir())
"""

WORK = {
    "numpy": "import numpy as n; assert n.allclose(n.linalg.inv(n.eye(99) * 2), n.eye(99) / 2)",
    "scipy": "from scipy import linalg, optimize as o; assert linalg.det([[2, 0], [0, 3]]) == 6\n"
    "assert abs(o.minimize(lambda x: (x[0] - 3) ** 2, [0], method='L-BFGS-B').x[0] - 3) < 1e-4",
    "pyarrow": "import pyarrow as a, pyarrow.parquet as p, pyarrow.dataset as d, pyarrow.flight\n"
    "p.write_table(a.table({'x': [1, 2]}), 't'); assert d.dataset('t').to_table()['x'].to_pylist() == [1, 2]",
    "pillow": "from PIL import Image, ImageFont\nfor kind in 'jpg', 'webp', 'tiff', 'avif', 'jp2':\n"
    " Image.new('RGB', (9, 9), 'red').save('a.' + kind); assert Image.open('a.' + kind).getpixel((4, 4))[0] > 240\n"
    "assert ImageFont.load_default(20).getlength('abc') > 20",
    "shapely": "import shapely; print(shapely.Point(0, 0).buffer(1).intersection(shapely.box(0, 0, 1, 1)).area)",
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
    "opencolorio": _SCRIPTS + _OPENCOLORIO,
    "openimageio": _SCRIPTS + _OPENIMAGEIO,
    "vtk": _VTK,
    "pyopenms": _PYOPENMS,
    "galsim": _GALSIM,
    "openmm": _OPENMM,
    "ray": _SCRIPTS + _RAY,
    "mitsuba": _SCRIPTS + _MITSUBA,
    "drjit": _SCRIPTS + _DRJIT + _MITSUBA,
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
    "quiet = {'print_time': False, 'ipopt.print_level': 0}\n"
    "s = c.nlpsol('s', 'ipopt', {'x': x, 'f': (x - 3) ** 2}, quiet); assert abs(s(x0=0)['x'] - 3) < 1e-6",
    "cmeel-boost": "import eigenpy, numpy as n; assert n.allclose(eigenpy.Quaternion.Identity().matrix(), n.eye(3))",
    "openbabel-wheel": "from openbabel import pybel; m = pybel.readstring('smi', 'CCO'); assert m.formula == 'C2H6O'\n"
    "assert m.write('inchi').startswith('InChI=1S/C2H6O'); m.make3D(); assert len(m.atoms) == 9",
    "mypy": "from mypy import api; assert 'Incompatible types' in api.run(['-c', 'x: int = \"\"'])[0]",
}
# Packages that the work uses, and that link the project's libraries or call it.
COMPANIONS = {
    "llvmlite": ["numba"],
    "cmeel-boost": ["eigenpy"],
    **{name: ["numpy"] for name in ("pyarrow", "av", "h5py")},
}
# These pin the project, so they choose its version.
PINNED_BY = {"casadi": "pybammsolvers", "drjit": "mitsuba"}
SUITE_REQUIREMENTS = ["pytest", "hypothesis"]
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
