"""From a typed query to results and exports, for one viewer."""
