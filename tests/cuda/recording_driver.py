"""A stand-in for NVIDIA's driver that records what it is asked, and holds callers to its rules.

Work on a stream is put off until something waits for it, so a missing wait gives a wrong answer. It
runs no PTX: a test says in Python what each launch does. A libcuda.so.1 of a few lines of C, which
`build` makes, forwards every call to the `Driver` here.
"""

import atexit
import collections
import contextlib
import ctypes
import functools
import itertools
import re
import struct
import subprocess
import threading
import traceback
from ctypes import c_float, c_int, c_uint64
from pathlib import Path

import numpy as np

from anymetal.compiler.ptx import abi

DECLARATIONS = Path(__file__).parents[2] / "csrc/backends/cuda/driver.h"
LEGACY = 1
ERRORS = {
    1: "CUDA_ERROR_INVALID_VALUE",
    2: "CUDA_ERROR_OUT_OF_MEMORY",
    100: "CUDA_ERROR_NO_DEVICE",
    218: "CUDA_ERROR_INVALID_PTX",
    700: "CUDA_ERROR_ILLEGAL_ADDRESS",
    701: "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
    900: "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
}
WAITS = {"contextSynchronize", "streamSynchronize", "streamQuery", "eventSynchronize", "copyOut"}
_NEED_NO_CONTEXT = re.compile("init|getError|device|primary|context[GP]|pointerGet|exchange")
_REFUSED_IN_CAPTURE = WAITS | {
    "allocate",
    "free",
    "hostAllocate",
    "hostFree",
    "eventQuery",
    "poolCreate",
}
_POISON = 0xA5
_SHUT_DOWN = 4


def functions():
    """Our name, the symbol and the parameter types of each function that the back end uses."""
    text = DECLARATIONS.read_text().replace("\\\n", "").replace("void (*)(void*)", "Destructor")
    return [
        (name, symbol, [part.strip() for part in rest.split(",") if part.strip() != "void"])
        for name, symbol, rest in re.findall(r"\bX\((\w+), (\w+), ([^)]*)\)", text)
    ]


def build(folder):
    # All parameters are integers or pointers, so one signature can receive them all.
    words = [f"word{i}" for i in range(11)]
    parameters = ", ".join(f"unsigned long {word}" for word in words)
    source = "int (*forward)(int, unsigned long*);\n" + "".join(
        f"int {symbol}({parameters}) {{ unsigned long all[] = {{{', '.join(words)}}};"
        f" return forward ? forward({number}, all) : {_SHUT_DOWN}; }}\n"
        for number, (_, symbol, _) in enumerate(functions())
    )
    path = folder / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", path, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return path


class DriverError(Exception):
    """Becomes the result of the call."""


def store(address, value, kind=c_uint64):
    kind.from_address(address).value = value


def host_bytes(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class Launch:
    """One call of cuLaunchKernel, with the parameters of csrc/backends/cuda/abi.h."""

    def __init__(self, driver, module, grid, block, stream, parameters):
        self.driver, self.module, self.grid, self.block = driver, module, grid, block
        self.stream, self.device = stream, driver.current_device()
        self.bytes = parameters
        self.threads, self.origin = (self._parameter(name, "3I") for name in ("threads", "origin"))
        self.buffers, (self.inlined,) = (
            self._parameter("buffers", "31Q"),
            self._parameter("inlined", "I"),
        )
        (self.constants,), (self.log,) = (
            self._parameter(name, "Q") for name in ("constants", "log")
        )

    def _parameter(self, field, layout):
        return struct.unpack_from(layout, self.bytes, abi.PARAMETERS.offset(field))

    def bound(self, field):
        """An address in the second parameter."""
        offset = abi.ARGUMENTS.offset("bounds") + abi.BOUNDS.offset(field)
        return struct.unpack_from("Q", self.bytes, offset)[0]

    def extent(self, index):
        """The bytes before and after a buffer's pointer."""
        offset = abi.ARGUMENTS.offset("bounds") + abi.BOUNDS.offset("extents", index)
        return struct.unpack_from("2Q", self.bytes, offset)

    def threadgroup_length(self, index):
        offset = abi.ARGUMENTS.offset("bounds") + abi.BOUNDS.offset("threadgroupLengths", index)
        return struct.unpack_from("I", self.bytes, offset)[0]

    def array(self, index, dtype=np.int32, count=None):
        """What a buffer index is bound to: by default, one element for each thread along x."""
        count = self.threads[0] if count is None else count
        if self.inlined >> index & 1:
            return np.frombuffer(
                self.bytes, dtype, count, abi.PARAMETERS.offset("values", self.buffers[index])
            )
        return self.driver.memory(self.buffers[index], count, dtype)


class Graph:
    def __init__(self):
        self.work, self.destructors = [], []

    def replay(self):
        for step in self.work:
            step()

    def destroy(self):
        for destructor in self.destructors:
            destructor()


Module = collections.namedtuple("Module", "ptx registers limit")
# A graph that was made node by node. For each node, `edges` has those that it waits for.
Built = collections.namedtuple("Built", "nodes edges")


class Driver:
    def __init__(self, library):
        self.architectures = [90]  # one for each GPU
        self.has_pools = True
        self.free_bytes, self.manages_concurrently, self.reads_any_memory = 1 << 30, True, False
        self.registers = 32  # that every kernel wants
        self.spilled = lambda ptx: 0  # bytes
        self.kernel = lambda launch: None
        self.is_busy = lambda: False  # while it is, no stream that is asked has ended
        self.failing = {}  # results by function
        self.calls, self.launches, self.modules, self.copies = [], [], [], []
        self.violations = []
        self.allocations = {}  # address: (bytes, device)
        self.graphs = {}  # by the stream that is being captured
        self.built = {}  # graphs and their executables, by handle
        self._mapped, self._most_shared, self._stacks = {}, {}, {}
        self._pending = collections.defaultdict(collections.deque)
        self._events, self._objects, self._kept = {}, {}, []
        self._fault = self._clock = 0
        self._handles = itertools.count(0x1000)
        self._addresses = itertools.count(1 << 56, 1 << 40)  # the host faults on these
        self._thread, self._lock = threading.local(), threading.RLock()
        self._functions = functions()
        self._callback = ctypes.CFUNCTYPE(c_int, c_int, ctypes.POINTER(c_uint64))(self._forward)
        forward = ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "forward")
        forward.value = ctypes.cast(self._callback, ctypes.c_void_p).value
        atexit.register(setattr, forward, "value", None)  # the library outlives Python

    # For tests.

    def new_stream(self):
        return next(self._handles)

    def new_memory(self, size, device=0):
        address = next(self._addresses)
        self.allocations[address] = np.full(size, _POISON, np.uint8), device
        return address

    def memory(self, address, count, dtype=np.uint8):
        size = count * np.dtype(dtype).itemsize
        for start, (block, _) in [*self.allocations.items(), *self._mapped.items()]:
            if start <= address and address + size <= start + block.size:
                return block[address - start :][:size].view(dtype)
        raise DriverError(700)

    @contextlib.contextmanager
    def beside_other_calls(self):
        """Inside a call that takes long: other threads' calls go on meanwhile."""
        self._lock.release()
        yield
        self._lock.acquire()

    def enqueue(self, stream, step):
        (self.graphs[stream].work if stream in self.graphs else self._pending[stream]).append(step)

    def drain(self, stream, until=lambda: False):
        while self._pending[stream] and not until():
            try:
                self._pending[stream].popleft()()
            except DriverError as error:
                self._fault = error.args[0]
        if self._fault:
            raise DriverError(self._fault)

    def current_device(self):
        return self._contexts()[-1] - 0x100 if self._contexts() else None

    def waits_since(self, count):
        """But for those for memory to be cleared, which is done apart from the caller's work."""
        pairs = itertools.pairwise(["", *self.calls[count:]])
        return [name for before, name in pairs if name in WAITS and before != "fill"]

    def _contexts(self):
        # A thread that is not Python's would lose its locals between two calls.
        return self._stacks.setdefault(threading.get_native_id(), [])

    def _forward(self, number, words):
        name, _, types = self._functions[number]
        narrow = [kind in ("int", "unsigned", "Result") for kind in types]
        arguments = [words[i] & 0xFFFFFFFF if short else words[i] for i, short in enumerate(narrow)]
        with self._lock:
            try:
                self.calls.append(name)
                assert _NEED_NO_CONTEXT.match(name) or self._contexts(), "no context is current"
                if name in self.failing:
                    return self.failing[name]
                relaxed = getattr(self._thread, "mode", 0) == 2 and name != "contextSynchronize"
                assert not self.graphs or relaxed or name not in _REFUSED_IN_CAPTURE, "in a capture"
                return (
                    getattr(self, "cu_" + re.sub("[A-Z]", r"_\g<0>", name).lower())(*arguments) or 0
                )
            except DriverError as error:
                return error.args[0]
            except BaseException:
                self.violations.append(f"{name}: {traceback.format_exc()}")
                return 1

    def _give(self, result):
        handle = next(self._handles)
        store(result, handle)
        return handle

    def _give_text(self, result, text):
        self._kept.append(ctypes.create_string_buffer(text.encode()))
        store(result, ctypes.addressof(self._kept[-1]))

    # The driver's functions, under the names that driver.h gives them.

    def cu_init(self, flags):
        return 0 if self.architectures else 100

    def cu_get_error_name(self, code, result):
        self._give_text(result, ERRORS[code])

    def cu_get_error_string(self, code, result):
        self._give_text(result, ERRORS[code][11:].lower().replace("_", " "))

    def cu_device_get_count(self, result):
        store(result, len(self.architectures), c_int)

    def cu_device_get(self, result, ordinal):
        store(result, ordinal, c_int)

    def cu_device_get_attribute(self, result, which, device):
        major, minor = divmod(self.architectures[device], 10)
        values = {16: 100, 75: major, 76: minor, 97: 232448, 115: self.has_pools}
        values |= {88: self.reads_any_memory, 89: self.manages_concurrently}
        store(result, values[which], c_int)

    def cu_primary_context_retain(self, result, device):
        store(result, 0x100 + device)

    def cu_context_get_current(self, result):
        store(result, self._contexts()[-1] if self._contexts() else 0)

    def cu_context_push(self, context):
        self._contexts().append(context)

    def cu_context_pop(self, result):
        store(result, self._contexts().pop())

    def cu_context_synchronize(self):
        for stream in [LEGACY, *self._pending]:
            self.drain(stream)

    def cu_module_load(self, result, image, count, options, values):
        given = dict(
            zip(
                (c_int * count).from_address(options),
                (c_uint64 * count).from_address(values),
                strict=True,
            )
        )
        if self.registers is None:
            ctypes.memmove(given[5], b"ptxas fatal: as the test wished\0", 32)
            raise DriverError(218)
        limit = given.get(0)
        ptx = ctypes.string_at(image).decode()
        self.modules.append(Module(ptx, min(self.registers, limit or 255), limit))
        self._objects[self._give(result)] = self.modules[-1]

    def cu_module_get_function(self, result, module, name):
        assert f".entry {ctypes.string_at(name).decode()}(" in self._objects[module].ptx
        store(result, module)

    def _most_threads(self, function):
        """Four register files of 16,384, given out to warps in units of 256."""
        registers = -(-self._objects[function].registers // 8) * 8
        return min(16384 // (32 * registers) * 4 * 32, 1024)

    def cu_function_get_attribute(self, result, which, function):
        answers = {0: self._most_threads(function), 3: self.spilled(self._objects[function].ptx)}
        store(result, answers[which], c_int)

    def cu_function_set_attribute(self, function, which, value):
        assert which == 8
        self._most_shared[function] = value

    def _checked_launch(self, function, *rest):
        """Returns what makes the Launch, for a stream."""
        grid, block, (shared, parameters, extra) = rest[:3], rest[3:6], rest[6:]
        most_shared = self._most_shared.get(function, 49152)
        assert all(0 < extent < 2**16 for extent in grid[1:]), grid
        assert (0 < grid[0] < 2**31, 0 < block[2] <= 64, shared <= most_shared) == (True,) * 3
        assert extra == 0
        if np.prod(block) > self._most_threads(function):
            raise DriverError(701)
        addresses = (c_uint64 * 2).from_address(parameters)
        copied = b"".join(map(ctypes.string_at, addresses, (abi.PARAMETERS.size, abi.BOUNDS.size)))
        return lambda stream: Launch(self, self._objects[function], grid, block, stream, copied)

    def _start(self, stream, launches):
        assert stream
        if self._fault:
            raise DriverError(self._fault)
        self.launches += launches
        for launch in launches:
            self.enqueue(stream, functools.partial(self.kernel, launch))

    def cu_launch(self, *arguments):
        stream = arguments[8]
        self._start(stream, [self._checked_launch(*arguments[:8], *arguments[9:])(stream)])

    def _node(self, address):
        fields = struct.unpack("Q7I2Q", ctypes.string_at(address, 56))
        return fields[0], self._checked_launch(*fields)

    def cu_graph_create(self, result, flags):
        self.built[self._give(result)] = Built({}, {})

    def cu_graph_destroy(self, graph):
        del self.built[graph]

    def cu_graph_add_kernel_node(self, result, graph, earlier, count, node):
        made = self._node(node)
        handle = self._give(result)
        self.built[graph].nodes[handle] = made
        self.built[graph].edges[handle] = set((c_uint64 * count).from_address(earlier))

    def cu_graph_instantiate(self, result, graph, flags):
        self.built[self._give(result)] = Built(*map(dict, self.built[graph]))

    def cu_graph_exec_destroy(self, executable):
        del self.built[executable]

    def cu_graph_update_kernel_node(self, executable, handle, node):
        nodes, made = self.built[executable].nodes, self._node(node)
        assert nodes[handle][0] == made[0], "it has another function"
        nodes[handle] = made

    def cu_graph_launch(self, executable, stream):
        """Of the nodes that may run, the one that was added last goes first."""
        (nodes, edges), done = self.built[executable], {}
        left = list(reversed(nodes))
        while left:
            left.remove(node := next(node for node in left if edges[node] <= done.keys()))
            done[node] = nodes[node][1](stream)
        self._start(stream, list(done.values()))

    def cu_pointer_get_attribute(self, result, which, address):
        for start, (block, device) in self.allocations.items():
            if start <= address < start + block.size:
                return store(result, {9: device}[which], c_int)
        return 1

    def cu_allocate(self, result, size):
        assert size > 0
        store(result, self.new_memory(size, self.current_device()))

    def cu_free(self, address):
        del (self.allocations if address in self.allocations else self._mapped)[address]

    def cu_pool_create(self, result, properties):
        assert struct.unpack("4i", ctypes.string_at(properties, 16))[3] == self.current_device()
        self._give(result)

    def cu_pool_set_attribute(self, pool, which, value):
        pass

    def cu_allocate_from_pool(self, result, size, pool, stream):
        assert stream not in self.graphs, "the memory would belong to the graph"
        self.cu_allocate(result, size)

    def cu_free_async(self, address, stream):
        self.enqueue(stream, lambda: self.cu_free(address))

    def cu_host_allocate(self, result, size, flags):
        block = np.full(size, _POISON, np.uint8)
        self._mapped[block.ctypes.data] = block, None
        store(result, block.ctypes.data)

    def cu_host_free(self, address):
        del self._mapped[address]

    def cu_allocate_managed(self, result, size, flags):
        self.cu_host_allocate(result, size, flags)

    def cu_memory_info(self, free, total):
        store(free, self.free_bytes)

    def cu_host_register(self, address, size, flags):
        for start, (block, _) in self._mapped.items():
            assert address + size <= start or start + block.size <= address, "pinned twice"
        self._mapped[address] = host_bytes(address, size), None

    def _check_pinning(self, address, size):
        for start, (block, _) in self._mapped.items():
            if any(address < edge < address + size for edge in (start, start + block.size)):
                raise DriverError(1)

    def cu_host_unregister(self, address):
        del self._mapped[address]

    def cu_copy(self, target, source, size, stream):
        self.enqueue(
            stream, lambda: np.copyto(self.memory(target, size), self.memory(source, size))
        )

    def cu_host_get_device_pointer(self, result, address, flags):
        store(result, address)

    def cu_copy_in(self, address, source, size, stream):
        assert stream not in self.graphs, "a replay would read memory that has gone"
        self.copies.append(("in", size))
        self._check_pinning(source, size)
        if size > 65536:  # the driver stages more than that only once the stream is idle
            self.cu_stream_synchronize(stream)
            self.calls.append("streamSynchronize")
        staged = host_bytes(source, size).copy()
        self.enqueue(stream, lambda: np.copyto(self.memory(address, size), staged))

    def cu_copy_out(self, target, address, size, stream):
        self.copies.append(("out", size))
        self._check_pinning(target, size)
        self.enqueue(
            stream, lambda: np.copyto(host_bytes(target, size), self.memory(address, size))
        )

    def cu_fill(self, address, byte, size, stream):
        assert stream not in self.graphs
        if address in self.allocations:  # it is for reports of strays, and stays for good
            self._mapped[address] = self.allocations.pop(address)
        self.enqueue(stream, lambda: self.memory(address, size).fill(byte & 255))

    def cu_stream_query(self, stream):
        if self.is_busy():
            return 600
        return self.cu_stream_synchronize(stream)

    def cu_stream_create(self, result, flags):
        self._give(result)

    def cu_stream_destroy(self, stream):
        assert stream != LEGACY

    def cu_stream_synchronize(self, stream):
        assert stream not in self.graphs
        self.drain(stream)

    def cu_stream_wait_event(self, stream, event, flags):
        other, times = self._events[event]
        assert self.graphs.get(stream) is self.graphs.get(other), "it crosses the capture's edge"
        self.enqueue(stream, lambda: self.drain(other, lambda: times))

    def cu_stream_is_capturing(self, stream, result):
        store(result, stream in self.graphs, c_int)

    def cu_stream_get_capture_info(self, stream, status, number, graph, nodes, count):
        store(status, 1, c_int)
        self._objects[self._give(graph)] = self.graphs[stream]

    def cu_exchange_capture_mode(self, mode):
        given = c_int.from_address(mode)
        given.value, self._thread.mode = getattr(self._thread, "mode", 0), given.value

    def cu_user_object_create(self, result, pointer, destructor, references, flags):
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destructor)

        def destroy():
            before = len(self.calls)
            function(pointer)
            assert len(self.calls) == before, "a destructor called the driver"

        self._objects[self._give(result)] = destroy

    def cu_graph_retain_user_object(self, graph, user_object, count, flags):
        self._objects[graph].destructors.append(self._objects[user_object])

    def cu_event_create(self, result, flags):
        self._events[self._give(result)] = None

    def cu_event_destroy(self, event):
        del self._events[event]

    def cu_event_record(self, event, stream):
        times = []
        self._events[event] = stream, times
        self.enqueue(stream, lambda: times.append(self._clock))

    def cu_event_query(self, event):
        return 0 if self._events[event][1] else 600

    def cu_event_synchronize(self, event):
        stream, times = self._events[event]
        self.drain(stream, lambda: times)

    def cu_event_elapsed_time(self, result, first, second):
        store(result, self._events[second][1][0] - self._events[first][1][0], c_float)

    def spend(self, milliseconds):
        """For a kernel to call."""
        self._clock += milliseconds
