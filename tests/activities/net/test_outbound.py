"""The guard's decision alone. Nothing here opens a socket."""

import pytest

from sealflow.activities.net.outbound import Guard


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.2", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("::", "::1", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "ff02::1"),
    ],
)
def test_an_address_that_is_not_public_is_refused(address):
    assert not Guard([]).permits("service.example", address, 80)


@pytest.mark.parametrize(
    ("entry", "permitted"),
    [("Service.example", True), ("service.example:80", True), ("service.example:81", False), ("10.0.0.0/8", True),
     ("10.0.0.5:80", True), ("10.0.0.6", False), ("example", False)],
)  # fmt: skip
def test_the_allow_list_takes_names_addresses_networks_and_ports(entry, permitted):
    assert Guard([entry]).permits("service.example.", "10.0.0.5", 80) is permitted


def test_a_public_address_needs_no_entry():
    assert Guard([]).permits("service.example", "93.184.216.34", 443)
