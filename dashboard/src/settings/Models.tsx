import { useApi } from "../api/client";
import { asText } from "../api/json";
import type { ModelList } from "../api/types";
import { HIDDEN } from "../forms/CredentialControl";
import { type OwnFieldProps, OwnFieldsContext } from "../forms/context";
import { Field } from "../forms/Field";
import { amended, leadingWith, type Schema } from "../forms/schema";
import { LastCheck, TestButton } from "./Checks";
import { Collection } from "./Collection";

const LIST = "/api/models";
const PATH = "/api/admin/models";
/** These may serve a model whose own name begins with another provider's. */
const GATEWAYS = ["compatible", "ollama"];
const PROVIDERS: Record<string, string> = {
  anthropic: "Anthropic",
  azure: "Azure OpenAI",
  bedrock: "Amazon Bedrock",
  compatible: "OpenAI-compatible server",
  gemini: "Google Gemini",
  oci: "OCI Generative AI",
  ollama: "Ollama",
  openai: "OpenAI",
  vertex: "Vertex AI",
};

const useProviders = () => useApi<ModelList>(LIST).data?.providers ?? [];

/** A name such as `anthropic:claude-sonnet-4-6` chooses its provider. */
function ModelField({ members, onMembers, ...props }: OwnFieldProps) {
  const providers = useProviders();

  function change(model: unknown) {
    const named = providers.find((provider) => asText(model).startsWith(`${provider}:`));
    const follows = named && !GATEWAYS.includes(asText(members.provider));
    onMembers({ ...members, model, provider: follows ? named : members.provider });
  }

  return <Field {...props} onChange={change} />;
}

const OWN_FIELDS = { model: ModelField };

export function Models() {
  const providers = useProviders();
  const shape = (schema: Schema) =>
    amended(leadingWith(schema, ["name", "provider", "model", "apiKey", "url"]), {
      provider: { enum: providers, "x-labels": PROVIDERS },
      model: { "x-names": undefined, description: "As its provider names it, such as `gpt-4.1-mini`." },
      apiKey: { description: "It is stored encrypted, and never shown again." },
      url: { description: "Only for a server other than the provider's own." },
      secret: { description: "A secret that holds the key, in place of one that is typed here." },
    });
  return (
    <OwnFieldsContext value={OWN_FIELDS}>
      <Collection
        title="Models"
        noun="model"
        subject="model"
        about="Flows choose one by its name. The one named “default” serves those that name none."
        path={PATH}
        list={LIST}
        member="models"
        rowKey="name"
        edit="PUT"
        concealed={["apiKey"]}
        shape={shape}
        toForm={(values, { hasKey }) => (hasKey ? { ...values, apiKey: HIDDEN } : values)}
        toBody={({ apiKey, ...rest }) => (apiKey === HIDDEN ? { ...rest, hasKey: true } : { ...rest, apiKey })}
        columns={{
          Name: "name",
          Provider: ({ provider }) => PROVIDERS[String(provider)] ?? String(provider),
          Model: "model",
          Key: ({ hasKey, secret }) => (secret ? `The secret ${secret}` : hasKey ? "Stored" : "None"),
          Status: ({ name }) => <LastCheck among="models" name={asText(name)} />,
        }}
        actions={({ name }) => <TestButton path={PATH} name={asText(name)} />}
      />
    </OwnFieldsContext>
  );
}
