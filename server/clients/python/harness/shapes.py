"""Checks raw replies against botocore's model of SQS.

botocore itself skips a member that it does not know, and overlooks one that is missing.
"""

import base64
import json
from typing import Any
from xml.etree.ElementTree import Element, fromstring

from botocore.model import OperationModel, Shape

NAMESPACE = "{http://queue.amazonaws.com/doc/2012-11-05/}"
SCALARS = {"string": str, "blob": str, "integer": int, "long": int, "boolean": bool}
# The model requires it, but SQS leaves it out when it is empty.
OMITTED = {"Failed"}


def check_json(operation: OperationModel, body: bytes) -> None:
    reply = json.loads(body or b"{}")
    if operation.output_shape:
        check(operation.output_shape, reply, operation.name)
    else:
        assert reply == {}, f"{operation.name} has no output"


def check_xml(operation: OperationModel, body: bytes) -> None:
    root, shape = fromstring(body), operation.output_shape
    assert root.tag == f"{NAMESPACE}{operation.name}Response"
    wrapper = [shape.serialization["resultWrapper"]] if shape else []
    assert [name_of(child) for child in root] == [*wrapper, "ResponseMetadata"]
    if shape:
        check(shape, from_xml(shape, root[0]), operation.name)


def check(shape: Shape, value: Any, path: str) -> None:
    match shape.type_name:
        case "structure":
            assert type(value) is dict, f"{path} is not an object"
            missing = set(shape.required_members) - OMITTED - set(value)
            assert not missing, f"{path} lacks {missing}"
            for name, member in value.items():
                assert name in shape.members, f"{path}.{name} is not in the model"
                check(shape.members[name], member, f"{path}.{name}")
        case "list":
            assert type(value) is list, f"{path} is not a list"
            for item in value:
                check(shape.member, item, f"{path}[]")
        case "map":
            assert type(value) is dict, f"{path} is not an object"
            for key, item in value.items():
                check(shape.key, key, f"a key of {path}")
                check(shape.value, item, f"{path}.{key}")
        case scalar:
            assert type(value) is SCALARS[scalar], f"{path} is not a {scalar}: {value!r}"
            assert value in shape.metadata.get("enum", [value]), f"{path} cannot be {value!r}"
            if scalar == "blob":
                base64.b64decode(str(value), validate=True)


def from_xml(shape: Shape, element: Element) -> Any:
    """What JSON would have held. In SQS every list and map is flattened into its parent."""
    if shape.type_name != "structure":
        assert len(element) == 0, f"{name_of(element)} has children"
        text = element.text or ""
        return text if SCALARS[shape.type_name] is str else json.loads(text)
    names = {element_name(name, member): name for name, member in shape.members.items()}
    # XML has no way to show an empty list.
    value: dict[str, Any] = {
        name: [] for name, member in shape.members.items() if member.type_name == "list"
    }
    for child in element:
        assert name_of(child) in names, f"{name_of(child)} is not in the model of {shape.name}"
        name = names[name_of(child)]
        member = shape.members[name]
        if member.type_name == "list":
            value[name].append(from_xml(member.member, child))
        elif member.type_name == "map":
            key, item = child
            expected = [element_name("key", member.key), element_name("value", member.value)]
            assert [name_of(key), name_of(item)] == expected
            value.setdefault(name, {})[key.text] = from_xml(member.value, item)
        else:
            assert name not in value, f"{name} is repeated"
            value[name] = from_xml(member, child)
    return value


def element_name(member_name: str, shape: Shape) -> str:
    named = shape.member if shape.type_name == "list" else shape
    return str(named.serialization.get("name", member_name))


def name_of(element: Element) -> str:
    return element.tag.removeprefix(NAMESPACE)
