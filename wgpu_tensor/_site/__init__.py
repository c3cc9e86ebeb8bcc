"""Builds the static demo site (`build`) and serves it on loopback (`serve`)."""
