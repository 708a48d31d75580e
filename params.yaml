# Sweep any key with `dvc exp run -S key=value`, and reach others with `-S +key=value`.
# null means the recipe's or the data set's value. `textmill config` prints the whole.
dataset: vader-tweets  # a name from `textmill data list`, or a file
recipe: default  # a name from `textmill components recipe`, or a file
measure: null  # such as accuracy, macro_f1 or f1_pn
language: null  # such as en, es or ar
task: null  # single, multilabel, ordinal or regression; null tells it from the labels
split:
  test: 0.2  # the share held out where there is no test set
  seed: 0
  detect_groups: true  # split by an unused column that makes rows dependent
  detect_time: true  # split by an unused time column along which rows drift
select:
  drop: null  # blocks or groups to leave out, as a list
  keep: null  # or the only ones to use
learner:
  type: null  # svm, logistic, naive_bayes, ...
  c: null  # a number, a list to search, or auto
  folds: null  # a number; 1 is a single development split
# Changes to the recipe's other sections:
labels: null
preprocess: null
features: null
scale: null
run:
  workers: null  # default: every core
  scheduler: null  # a Dask scheduler's address
