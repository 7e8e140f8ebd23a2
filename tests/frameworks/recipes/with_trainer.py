import transformers
from tiny import Classifier, Photos

HEADING = "Hugging Face Trainer"
VARIANTS = [{}, {"dataloader_num_workers": 2, "gradient_accumulation_steps": 2}]


def arguments(**options):
    defaults = {"num_train_epochs": 2, "per_device_train_batch_size": 4, "save_strategy": "no"}
    defaults |= {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "output_dir": "out"}
    return transformers.TrainingArguments(**defaults | options)


def train(run, **options):
    model = Classifier()
    run(
        transformers=transformers,
        model=model,
        arguments=arguments(eval_strategy="epoch", **options),
        dataset=Photos(),
        held_out=Photos("held_out"),
    )
    return model.losses
