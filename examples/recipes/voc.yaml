# Semantic segmentation, in PASCAL VOC's layout.
root: voc
include: voc/ImageSets/Segmentation/train.txt
fields:
  image:
    path: "JPEGImages/{name}.jpg"
    role: image
    check: {shape: [H, W, 3]}
    transform: [{color_jitter: {brightness: 0.3, contrast: 0.3}}, {normalize: imagenet}, chw]
  mask:
    path: "SegmentationClass/{name}.png"
    color: stored
    role: mask
    background: 255
    check: {shape: [H, W], values: ["0..20", 255]}
    transform: [{cast: int64}]
augment: [{random_scale: [0.5, 2]}, {rotate: 10}, {random_crop: {size: 257, pad: true}}, hflip]
