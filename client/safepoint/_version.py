"""The client's version, as the command and the User-Agent header report it."""

VERSION = "0.4.0"
