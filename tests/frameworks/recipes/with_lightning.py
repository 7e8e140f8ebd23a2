import lightning
import torch
from tiny import Classifier, Photos

HEADING = "Lightning"
VARIANTS = [{}, {"workers": 2, "reload_dataloaders_every_n_epochs": 1}]
QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


class Module(lightning.LightningModule):
    def __init__(self, **options):
        super().__init__()
        self.model = Classifier(**options)

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def validation_step(self, batch):
        self.model(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class Data(lightning.LightningDataModule):
    def __init__(self, workers=0, batch_size=4):
        super().__init__()
        self.options = {"batch_size": batch_size, "num_workers": workers}

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Photos(), shuffle=True, **self.options)

    def val_dataloader(self):
        return torch.utils.data.DataLoader(Photos("held_out"), **self.options)


def train(run, workers=0, **options):
    module = Module()
    run(
        lightning=lightning, model=module, datamodule=Data(workers), trainer_options=QUIET | options
    )
    return module.model.losses
