# Self-supervised learning: two views of each photo, from one decode.
root: imagenet
fields:
  views:
    path: "{label}/{name}.JPEG"
    views: 2
    transform:
      - random_resized_crop: {size: 224, scale: [0.2, 1]}
      - hflip
      - random_apply:
          p: 0.8
          steps: [{color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1}}]
      - grayscale: 0.2
      - random_apply: {p: 0.5, steps: [{gaussian_blur: {kernel_size: 23, sigma: [0.1, 2]}}]}
      - solarize: {threshold: 128, p: 0.1}
      - normalize: imagenet
      - chw
