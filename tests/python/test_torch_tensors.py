"""Engines called on torch tensors and on other DLPack arrays."""

import numpy as np
import pytest
from small_models import assert_close, convnet, expected, parse, random, two_way

import tempra

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def torch_has_the_gpu(request):
    if "cuda" in request.node.callspec.params.values() and not torch.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")


def check(y, x):
    assert_close(y.cpu().numpy(), expected(convnet(), image=x.detach().cpu().contiguous().numpy())[0])


def test_answers_in_kind(device):
    engine = tempra.build(convnet(), device)
    for shape in [(1, 3, 8, 8), (2, 3, 5, 9), (1, 3, 8, 8)]:
        x = torch.randn(shape, device=device, requires_grad=True).to(memory_format=torch.channels_last)
        y = engine(x)
        assert y.device == x.device
        check(y, x)


def test_repeated_calls_follow_every_change_of_the_input(device):
    engine, results = tempra.build(convnet(), device), []
    for shape, layout in [
        ((1, 3, 8, 8), torch.contiguous_format),
        ((1, 3, 8, 8), torch.channels_last),
        ((2, 3, 4, 8), torch.contiguous_format),
    ]:
        for _ in range(4):
            x = torch.randn(shape, device=device).to(memory_format=layout)
            results.append((engine(x), x))
    for y, x in results:
        check(y, x)
    assert engine(x.cpu()).device.type == "cpu"
    assert isinstance(engine(x.cpu().numpy()), np.ndarray)
    with pytest.raises(tempra.Error, match="int32"):
        engine(x.int())
    with pytest.raises(tempra.Error, match="input"):
        engine(x, x)


def test_takes_a_view_at_an_odd_address(device):
    x = torch.randn(1 + 3 * 8 * 8, device=device)[1:].view(1, 3, 8, 8)
    check(tempra.build(convnet(), device)(x), x)


def test_bfloat16(device):
    a, b = (torch.randn(3, 4, device=device, dtype=torch.bfloat16) for _ in range(2))
    assert torch.equal(tempra.build(two_way(), device, io_types=torch.bfloat16)(b, a)[1], a - b)


def test_mixes_with_numpy(device):
    a, b = torch.randn(3, 4, device=device), random(3, 4)
    assert torch.equal(tempra.build(two_way(), device)(b, a)[1], a - torch.from_numpy(b).to(device))


def test_output_whose_size_depends_on_data(device):
    engine = tempra.build(parse("(float[n] x) => (int64[1, k] y) { y = NonZero(x) }"), device)
    y = engine(torch.tensor([0.0, 3, 0, 5], device=device))
    assert (y.device.type, y.tolist()) == (device, [[1, 3]])


def test_host_tensor_comes_back_to_the_host(gpu):
    x = torch.randn(1, 3, 8, 8)
    y = tempra.build(convnet(), gpu)(x)
    assert y.device.type == "cpu"
    check(y, x)


def test_cpu_engine_refuses_gpu_tensors(gpu):
    with pytest.raises(tempra.Error, match='input "image" is on cuda:0, but the engine runs on cpu'):
        tempra.build(convnet(), "cpu")(torch.randn(1, 3, 8, 8, device=gpu))


def test_runs_in_order_on_the_current_stream(gpu):
    engine = tempra.build(convnet(), gpu)
    sources = [torch.randn(1, 3, 64, 64, device=gpu) for _ in range(6)]
    streams = [torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream()]
    engine(sources[0])
    torch.cuda.synchronize()
    results = []
    for source, stream in zip(sources, streams * 2, strict=True):
        with torch.cuda.stream(stream):
            x = torch.zeros_like(source)
            torch.cuda._sleep(5_000_000)
            results.append(engine(x.copy_(source)).clone())
    torch.cuda.synchronize()
    for y, source in zip(results, sources, strict=True):
        check(y, source)


def test_torch_can_capture_a_call(gpu):
    engine = tempra.build(convnet(), gpu)
    x = torch.randn(1, 3, 16, 16, device=gpu)
    engine(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = engine(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        check(y, x)
    check(engine(x), x)


class Foreign:
    """An array of a library that Tempra knows only by DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_other_dlpack_arrays(gpu):
    engine, x = tempra.build(convnet(), gpu), torch.randn(2, 3, 8, 8, device=gpu)
    y = torch.from_dlpack(engine(Foreign(x)))
    assert y.is_cuda
    check(y, x)
    with pytest.raises(tempra.Error, match="contiguous"):
        engine(Foreign(x.transpose(2, 3)))
    assert isinstance(engine(x.cpu().numpy()), np.ndarray)
