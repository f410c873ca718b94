"""From a snapshot to what people see: folded levels, laid-out scenes, the views' data, pictures and exports."""
