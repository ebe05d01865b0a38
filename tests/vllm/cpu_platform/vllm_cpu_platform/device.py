from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import PlatformEnum


class InterpretedPlatform(CpuPlatform):
    """The CPU platform, less the compiled kernels that the CUDA wheel lacks."""

    _enum = PlatformEnum.OOT

    @classmethod
    def check_and_update_config(cls, config):
        config.parallel_config.worker_cls = "vllm_cpu_platform.worker.InterpretedWorker"
        config.parallel_config.disable_custom_all_reduce = True
        config.compilation_config.custom_ops = ["none"]
        config.compilation_config.cudagraph_capture_sizes = []

    @classmethod
    def get_attn_backend_cls(cls, *_, **__):
        return "vllm_cpu_platform.worker.TorchBackend"

    @classmethod
    def get_device_communicator_cls(cls):
        return "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"

    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        return False

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def register_triton_kernel_overrides(cls):
        pass
