"""Approvers' own signatures: what they sign, their keys, and an auditor's check of both."""
