import timm
import torch

HEADING = "timm"
VARIANTS = [{"num_workers": 1}, {"num_workers": 1, "use_multi_epochs_loader": True}]


def train(run, **options):
    model, losses = timm.create_model("test_resnet", num_classes=2), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train_step(images, labels):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    options |= {"device": torch.device("cpu"), "auto_augment": "rand-m9", "re_prob": 0.5}
    run(timm=timm, loader_options=options, train_step=train_step)
    return losses
