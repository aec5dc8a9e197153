"""Scripts written for TensorRT 7, 8 and 10, with only the import changed."""

import ctypes

import numpy as np
import pytest
from small_models import assert_close, convnet, expected, parse, random, save, two_way, unsupported

import tempra
import tempra.trt as trt

X = random(2, 3, 6, 7)


class Log(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.errors, self.verbose = [], []

    def log(self, severity, msg):
        if severity <= trt.ILogger.ERROR:
            self.errors.append(msg)
        if severity == trt.ILogger.VERBOSE:
            self.verbose.append(msg)


class Memory:
    """Buffers where the engine runs. On a GPU they are in a context of the script's own, as with PyCUDA."""

    def __init__(self):
        self.cuda = ctypes.CDLL("libcuda.so.1") if len(tempra.devices()) > 1 else None
        self.arrays, self.stream = {}, ctypes.c_void_p()
        if self.cuda:
            assert self.cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0) == 0
            assert self.cuda.cuStreamCreate(ctypes.byref(self.stream), 1) == 0

    def put(self, array):
        array = np.array(array)
        address = ctypes.c_uint64(array.ctypes.data)
        if self.cuda:
            size = ctypes.c_size_t(array.nbytes)
            assert self.cuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0
            assert self.cuda.cuMemcpyHtoD_v2(address, ctypes.c_void_p(array.ctypes.data), size) == 0
            assert self.cuda.cuCtxSynchronize() == 0
        self.arrays[address.value] = array
        return address.value

    def get(self, address):
        array = self.arrays[address]
        if self.cuda:
            assert self.cuda.cuStreamSynchronize(self.stream) == 0
            host, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
            assert self.cuda.cuMemcpyDtoH_v2(host, ctypes.c_uint64(address), size) == 0
        return array


@pytest.fixture
def memory():
    memory = Memory()
    yield memory
    if memory.cuda:
        memory.cuda.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


def parsed(model, logger):
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    assert trt.OnnxParser(network, logger).parse(model.SerializeToString())
    return builder, network, builder.create_builder_config()


def test_version_10(tmp_path, memory):
    logger = trt.Logger(trt.Logger.WARNING)
    assert trt.init_libnvinfer_plugins(logger, "") and trt.__version__.startswith("10.")
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    assert trt.OnnxParser(network, logger).parse_from_file(str(save(convnet(), tmp_path / "m.onnx")))
    assert (network.num_inputs, network.num_outputs, network.get_input(0).shape) == (1, 1, (-1, 3, -1, -1))
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
    config.clear_flag(trt.BuilderFlag.TF32)
    profile = builder.create_optimization_profile()
    profile.set_shape(network.get_input(0).name, min=(1, 3, 1, 1), opt=(1, 3, 8, 8), max=(4, 3, 8, 8))
    config.add_optimization_profile(profile)
    (tmp_path / "m.engine").write_bytes(builder.build_serialized_network(network, config))
    assert tempra.load(tmp_path / "m.engine").precision == "fp32"

    with trt.Runtime(logger) as runtime:
        engine = runtime.deserialize_cuda_engine((tmp_path / "m.engine").read_bytes())
    names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
    assert names == list(engine) == ["image", "scores"]
    assert [engine.get_tensor_mode(name) for name in names] == [
        trt.TensorIOMode.INPUT,
        trt.TensorIOMode.OUTPUT,
    ]
    assert engine.get_tensor_shape("scores") == [-1, 4, -1, -1]
    with engine.create_execution_context() as context:
        for x in (X, X[:1, :, :3]):
            context.set_input_shape("image", x.shape)
            y = memory.put(
                np.zeros(context.get_tensor_shape("scores"), trt.nptype(engine.get_tensor_dtype(1)))
            )
            context.set_tensor_address("image", memory.put(np.ascontiguousarray(x)))
            context.set_tensor_address("scores", y)
            assert context.execute_async_v3(memory.stream.value or 0)
            assert_close(memory.get(y), expected(convnet(), image=x)[0])


def test_version_8_with_half_io_and_a_profiler(memory):
    class Profiler(trt.IProfiler):
        def __init__(self):
            super().__init__()
            self.times = {}

        def report_layer_time(self, layer_name, ms):
            self.times[layer_name] = ms

    builder, network, config = parsed(convnet(), trt.Logger())
    config.max_workspace_size = 1 << 20
    config.set_flag(trt.BuilderFlag.FP16)
    network.get_input(0).dtype = network.get_output(0).dtype = trt.float16
    engine = builder.build_engine(network, config)
    assert tempra.load(engine.serialize()).precision == "fp16"
    assert engine.get_binding_index(engine.get_tensor_name(1)) == 1 and engine.get_binding_index("?") == -1
    context = engine.create_execution_context()
    context.set_binding_shape(0, X.shape)
    context.profiler = Profiler()
    bindings = [
        memory.put(X.astype(np.float16)),
        memory.put(np.zeros(context.get_binding_shape(1), np.float16)),
    ]
    assert context.execute_v2(bindings)
    assert_close(memory.get(bindings[1]), expected(convnet(), image=X)[0], atol=2e-2)
    assert any("conv1 + relu1" in name for name in context.profiler.times)


def test_version_7_fixes_shapes_on_the_network(memory):
    builder, network, _ = parsed(two_way(), trt.Logger())
    builder.max_batch_size, builder.fp16_mode = 1, builder.platform_has_fast_fp16
    network.get_input(0).shape = network.get_input(1).shape = [3, 4]
    engine = builder.build_cuda_engine(network)
    bindings = []
    for binding in engine:
        size = trt.volume(engine.get_binding_shape(binding)) * engine.max_batch_size
        value = len(bindings) + 1 if engine.binding_is_input(binding) else 0
        bindings.append(memory.put(np.full(size, value, trt.nptype(engine.get_binding_dtype(binding)))))
    assert (engine.num_bindings, engine.get_binding_name(3)) == (4, "gap")
    context = engine.create_execution_context()
    context.execute_async(bindings=bindings, stream_handle=memory.stream.value or 0)
    assert memory.get(bindings[2]).tolist() == [3] * 12
    context.execute_async_v2([*bindings[1::-1], *bindings[2:]], memory.stream.value or 0)
    assert memory.get(bindings[3]).tolist() == [-1] * 12


def test_buffers_sized_by_the_profile_and_a_timing_cache(memory):
    builder, network, config = parsed(two_way(), trt.Logger())
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    assert config.set_timing_cache(config.create_timing_cache(b""), ignore_mismatch=False)
    with pytest.raises(tempra.Error, match='no profile 0 for "a"'):
        builder.build_engine(network, config).get_profile_shape(0, "a")
    profile = builder.create_optimization_profile()
    for name in "ab":
        profile.set_shape(name, (1, 4), np.array([2, 4]), [8, 4])
    config.add_optimization_profile(profile)
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(
        builder.build_serialized_network(network, config)
    )
    assert bytes(config.get_timing_cache().serialize()) == b""

    context = engine.create_execution_context()
    assert context.infer_shapes() == ["b", "a"] and not context.all_binding_shapes_specified
    for name in "ab":
        context.set_input_shape(name, engine.get_tensor_profile_shape(name, 0)[-1])
    assert context.infer_shapes() == []
    bindings = [memory.put(np.ones(context.get_tensor_shape(name), np.float32)) for name in engine]
    context.execute_v2(bindings)
    assert memory.get(bindings[2]).tolist() == [[2] * 4] * 8


def test_a_plugin_in_the_scripts_own_context(built, memory):
    trt.get_plugin_registry().load_library(built("examples/depthwise_plugin/libdepthwise.so"))
    model = parse(
        """(float16[1, 2, 4, 4] x) => (float16[1, 2, 3, 3] y) {
            a = Abs(x)
            [filter] y = DepthwiseConv(a, w)
        }""",
        w=np.ones((2, 1, 2, 2), np.float16),
    )
    log = Log()
    builder, network, config = parsed(model, log)
    assert any('node "filter"' in line and "libdepthwise.so" in line for line in log.verbose)
    context = builder.build_engine(network, config).create_execution_context()
    for value in (-1, 2, 3):
        bindings = [memory.put(np.full(32, value, np.float16)), memory.put(np.zeros(18, np.float16))]
        context.execute_async_v2(bindings, memory.stream.value or 0)
        assert memory.get(bindings[1]).tolist() == [4 * abs(value)] * 18


def test_execute_v2_waits_for_the_default_stream(gpu):
    torch = pytest.importorskip("torch")
    builder, network, config = parsed(parse("(float[4096] x) => (float[4096] y) { y = Neg(x) }"), Log())
    context = builder.build_engine(network, config).create_execution_context()
    x, y = torch.zeros(2, 4096, device=gpu)
    large = torch.ones(4096, 4096, device=gpu)
    for value in (1, 2, 3):
        x.copy_((large @ large)[0] * value)
        context.execute_v2([x.data_ptr(), y.data_ptr()])
        assert (y == -4096 * value).all()


def test_failures_are_logged():
    log = Log()
    assert trt.Runtime(log).deserialize_cuda_engine(b"ftrt" + bytes(100)) is None
    assert "TensorRT engine" in log.errors[-1]

    builder = trt.Builder(log)
    network = builder.create_network()
    parser = trt.OnnxParser(network, log)
    assert not parser.parse(unsupported().SerializeToString())
    assert parser.num_errors == 2 and "mySelu" in parser.get_error(0).desc()
    assert builder.build_serialized_network(network, builder.create_builder_config()) is None
    assert "network is empty" in log.errors[-1]
    with pytest.raises(AttributeError, match="takes a whole ONNX model"):
        network.add_input("x", trt.float32, (1,))

    builder, network, config = parsed(two_way(), log)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = trt.IInt8EntropyCalibrator2()
    assert builder.build_engine(network, config) is None
    assert "does not calibrate" in log.errors[-1]
    config.default_device_type = trt.DeviceType.DLA
    assert builder.build_engine(network, config) is None
    assert "does not run on a DLA" in log.errors[-1]


def test_a_run_that_cannot_work_raises(memory):
    builder, network, config = parsed(parse("(float[n] x) => (int64[1, k] y) { y = NonZero(x) }"), Log())
    context = builder.build_engine(network, config).create_execution_context()
    with pytest.raises(tempra.Error, match="Call set_input_shape first"):
        context.execute_v2([0, 0])
    with pytest.raises(tempra.Error, match="must have the shape"):
        context.set_input_shape("x", (2, 2))
    context.set_input_shape("x", (2,))
    with pytest.raises(tempra.Error, match="depends on data"):
        context.execute_v2([0, 0])

    builder, network, config = parsed(parse("(float[2] x) => (float[2] y) { y = Neg(x) }"), Log())
    with pytest.raises(tempra.Error, match='input "x" has no memory'):
        builder.build_engine(network, config).create_execution_context().execute_async_v3(0)
