"""Telling a contract's format, and reading it."""

import hashlib
from pathlib import Path
from typing import Any

from lakesieve.contracts import documents, expectations, json_schema, odcs
from lakesieve.contracts.rules import Contract, ContractError
from lakesieve.errors import InputError

ODCS_KEYS = {"apiVersion", "kind", "schema", "slaProperties"}


def load_all(path: Path) -> dict[str | None, Contract]:
    """A contract for each table that the file describes, by its name if it has one."""
    document, raw = documents.read(path)
    try:
        contracts = _contracts(document, path)
    except ContractError as error:
        raise documents.explained(error, path, raw) from None
    for contract in contracts.values():
        # So far it holds the hashes of the files that the contract names.
        contract.hash = f"sha256:{hashlib.sha256(raw + contract.hash.encode()).hexdigest()}"
    return contracts


def load(path: Path, table: str | None = None) -> Contract:
    """One that can be enforced in full."""
    contracts = load_all(path)
    if table not in contracts and (table or len(contracts) > 1):
        known = ", ".join(filter(None, contracts)) or "no named table"
        raise InputError(f"{path} describes {known}: choose one with --table")
    contract = contracts[table or next(iter(contracts))]
    if contract.refused:
        raise InputError(f"{path} has rules that cannot be enforced: {'; '.join(contract.refused)}")
    return contract


def _contracts(document: Any, path: Path) -> dict[str | None, Contract]:
    if type(document) not in (dict, bool):
        raise ContractError((), "it is not ODCS, JSON Schema or a Great Expectations suite")
    if type(document) is dict and ODCS_KEYS & document.keys():
        odcs.prepare(document)
        tables: list[str | None] = [*odcs.table_names(document)] or [None]
        return {table: odcs.contract_of(document, table, path.parent) for table in tables}
    if type(document) is dict and "expectations" in document:
        name = document.get("name") or document.get("expectation_suite_name") or path.stem
        meta = document.get("meta")
        version = meta.get("version") if type(meta) is dict else None
        contract = Contract("Great Expectations", str(name), version and str(version))
        expectations.add_rules(contract, document, (), expectations.Around())
        return {None: contract}
    return {None: json_schema.contract_of(document, path.stem)}
