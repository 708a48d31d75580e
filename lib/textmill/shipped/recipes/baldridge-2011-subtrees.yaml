about: baldridge-2011 with the parse subtrees of the talk's slide; needs the spacy extra
extends: baldridge-2011
features:
  subtrees: {type: dependencies}
