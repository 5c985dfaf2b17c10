"""Reads one OCSF API Activity event on each line, and prints the list of its schema errors."""

import json
import sys

import jsonschema_rs
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

ocsf_schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version="1.8.0"))
class_schema = ocsf_schema.get_class_schema(class_name="api_activity", profiles=[])
validator = jsonschema_rs.validator_for(class_schema)
for line in sys.stdin:
    errors = validator.iter_errors(json.loads(line))
    print(json.dumps([error.message for error in errors]))
