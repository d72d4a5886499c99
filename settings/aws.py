"""How sealflow's own clients reach AWS."""

from sealflow.settings.config import Config


def client_options(config: Config, service: str) -> dict[str, str | None]:
    """Return the options of a boto3 client. What no variable gives is left to boto3."""
    variables = {
        "aws_access_key_id": "AWS_ACCESS_KEY_ID",
        "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "aws_session_token": "AWS_SESSION_TOKEN",
        "region_name": "AWS_REGION",
        "endpoint_url": f"AWS_ENDPOINT_URL_{service.upper()}",
    }
    return {option: config.env.get(variable) for option, variable in variables.items()}
