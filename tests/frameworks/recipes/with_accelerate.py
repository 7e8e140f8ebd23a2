import accelerate
import torch
from tiny import Classifier, Photos, stepper

HEADING = "Accelerate"
VARIANTS = [{}, {"use_seedable_sampler": True}, {"dispatch_batches": True}]


def train(run, **options):
    settings = accelerate.DataLoaderConfiguration(**options)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    model = Classifier()
    run(torch=torch, accelerator=accelerator, dataset=Photos(), train_step=stepper(model))
    return model.losses
