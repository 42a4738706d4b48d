"""Routers whose counters are polled or whose flows are collected."""

from msgspec import Struct


class Router(Struct, frozen=True, kw_only=True):
    name: str
