name: sklearn-dtf
display_name: sklearn-dtf
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: sklearn-dtf.paint
      title: Label from strokes
      python_name: sklearn_dtf._napari.dock:StrokesWidget
  widgets:
    - command: sklearn-dtf.paint
      display_name: Label from strokes
