apiVersion: v2
name: htvw
description: A Dask scheduler, its workers, and one htvw job that annotates a collection of photos.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.29.0-0"
