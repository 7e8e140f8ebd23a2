# Classification, with RandAugment and random erasing.
root: imagenet
fields:
  image:
    path: "{label}/{name}.JPEG"
    transform:
      - random_resized_crop: {size: 224, interpolation: bicubic}
      - hflip
      - rand_augment: {num_ops: 2, magnitude: 9}
      - normalize: imagenet
      - chw
      - random_erasing: {p: 0.25, value: random}
  label: {class: "{label}"}
