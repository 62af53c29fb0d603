"""The samples of a batch are independent, in every bundled model, and `map_batched` merges calls into batches."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hf_tryon.models.batching import map_batched
from hf_tryon.models.serialization import get_model_classes

BATCH_SIZE = 16


@pytest.mark.parametrize("name", sorted(get_model_classes()))
@torch.inference_mode()
def test_a_batch_of_16_gives_the_results_of_16_calls(pipe, name):
    torch.manual_seed(0)
    model = pipe.networks.trained[name]
    samples = [model.sample_inputs() for _ in range(BATCH_SIZE)]
    outputs = [model(**sample) for sample in samples]
    batch_output = model(**{key: torch.cat([sample[key] for sample in samples]) for key in samples[0]})
    for key, actual in batch_output.items():
        torch.testing.assert_close(actual, torch.cat([output[key] for output in outputs]), atol=1e-3, rtol=1e-3)


def test_calls_of_equal_shape_are_merged_and_each_task_gets_its_own_outputs(pipe):
    model, sample_counts = pipe.networks.trained["matting"], []
    torch.manual_seed(0)
    tasks = [
        (torch.rand(1, 3, side, 16), torch.rand(1, 6, side // 2, 8).softmax(1), call_count)
        for side, call_count in [(16, 1), (32, 2), (16, 0), (16, 2)] * 4
    ]

    def run_task(task):
        image, masks, call_count = task
        return [model(image.flip(index), masks=masks).logits for index in range(call_count)]

    expected = list(map(run_task, tasks))
    hook = model.register_forward_hook(lambda model, inputs, output: sample_counts.append(len(output.logits)))
    with hook, ThreadPoolExecutor(BATCH_SIZE) as executor:
        actual = map_batched(run_task, tasks, executor)
    assert sorted(sample_counts) == [4, 4, 4, 8]
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


def test_errors_of_a_task_and_of_a_batch_reach_the_caller(pipe):
    def run_task(channel_count):
        return pipe.networks.trained["matting"](torch.rand(1, 3 // channel_count, 16, 16), torch.rand(1, 6, 8, 8))

    with ThreadPoolExecutor(3) as executor:
        with pytest.raises(ZeroDivisionError):
            map_batched(run_task, [1, 0, 1], executor)
        with pytest.raises((IndexError, RuntimeError)):
            map_batched(run_task, [1, 3, 3], executor)
