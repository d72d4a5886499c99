import { ChevronDown, Plus, X } from "lucide-react";
import { type ReactNode, useContext, useState } from "react";
import { itemsOf, membersOf, withMember } from "../api/json";
import { Button } from "../ui/Button";
import { titleOf } from "../ui/format";
import { DefinitionsContext, type FieldProps, FoldingContext, NO_OWN_FIELDS, OwnFieldsContext } from "./context";
import { Field, Hint } from "./Field";
import { isSet, shownAtFirst } from "./folding";
import { NameInput } from "./NameControl";
import { blankFor, hasEffect, leadingWith, resolve, tagsOf, variantsOf, without } from "./schema";
import { labelOf, withLabels } from "./wording";

type MembersProps = Pick<FieldProps, "schema" | "value" | "onChange">;

/** A setting that is itself a JSON Schema is easier written as JSON than member by member. */
const HOLDS_SCHEMA = /[a-z]Schema$/;

/** A field for each property. Members that the schema does not name are kept as they are. */
export function Properties({ schema, value, onChange }: MembersProps) {
  const members = membersOf(value);
  const folds = useContext(FoldingContext);
  // Chosen once, so that no field moves or vanishes while it is typed in.
  const [first] = useState(() => (folds ? shownAtFirst(schema, members) : []));
  const [unfolded, setUnfolded] = useState(!folds);
  const ownFields = useContext(OwnFieldsContext);
  const { properties = {} } = leadingWith(schema, first);
  const all = Object.entries(properties).filter(([name]) => hasEffect(schema, name, members));
  const shown = all.filter(([name, property]) => unfolded || first.includes(name) || isSet(members[name], property));
  return (
    <OwnFieldsContext value={NO_OWN_FIELDS}>
      {shown.map(([name, property]) => {
        const described = property.description ? { description: withLabels(property.description, properties) } : {};
        const props = {
          label: labelOf(name, property),
          schema: folds && HOLDS_SCHEMA.test(name) ? described : { ...property, ...described },
          required: schema.required?.includes(name),
          value: Object.hasOwn(members, name) ? members[name] : undefined,
          onChange: (member: unknown) => onChange(withMember(members, name, member)),
        };
        const Own = Object.hasOwn(ownFields, name) ? ownFields[name] : undefined;
        return Own ? (
          <Own key={name} {...props} name={name} members={members} onMembers={onChange} />
        ) : (
          <Field key={name} {...props} />
        );
      })}
      {shown.length < all.length && (
        <Button icon={ChevronDown} look="quiet" className="button unfold" onClick={() => setUnfolded(true)}>
          More settings
        </Button>
      )}
    </OwnFieldsContext>
  );
}

function Group({ label, schema, bare, required, children }: FieldProps & { children: ReactNode }) {
  return (
    <fieldset className="group">
      <legend className={bare ? "unseen" : undefined} data-required={required}>
        {label}
      </legend>
      {!bare && <Hint text={schema.description} />}
      {children}
    </fieldset>
  );
}

function Removable({ label, onRemove, children }: { label: string; onRemove: () => void; children: ReactNode }) {
  return (
    <div className="removable">
      <div className="stack grow">{children}</div>
      <Button icon={X} label={`Remove ${label}`} onClick={onRemove} />
    </div>
  );
}

const Add = ({ label, onClick }: { label: string; onClick: () => void }) => (
  <Button icon={Plus} look="quiet" aria-label={`Add to ${label}`} onClick={onClick}>
    Add
  </Button>
);

export function ObjectField(props: FieldProps) {
  const { label, value, onChange, required, bare } = props;
  return (
    <Group {...props}>
      {required || bare ? (
        <Properties {...props} />
      ) : value == null ? (
        <Add label={label} onClick={() => onChange({})} />
      ) : (
        <Removable label={label} onRemove={() => onChange(undefined)}>
          <Properties {...props} />
        </Removable>
      )}
    </Group>
  );
}

export function ListField(props: FieldProps) {
  const { label, schema, value, onChange } = props;
  const item = { ...resolve(schema.items ?? {}, useContext(DefinitionsContext)), "x-names": schema["x-names"] };
  const items = itemsOf(value ?? schema.default);
  const blank = blankFor(item);
  if (item.enum && items.every((one) => item.enum?.includes(one))) {
    return (
      <Group {...props}>
        <div className="ticks">
          {item.enum.map((one) => (
            <Field
              key={String(one)}
              label={String(one)}
              schema={{ type: "boolean" }}
              value={items.includes(one)}
              onChange={(on) => onChange(on ? [...items, one] : items.filter((other) => other !== one))}
            />
          ))}
        </div>
      </Group>
    );
  }
  return (
    <Group {...props}>
      {[...items.keys()].map((index) => (
        <Removable key={index} label={`${label} ${index + 1}`} onRemove={() => onChange(items.toSpliced(index, 1))}>
          <Field
            bare
            label={`${label} ${index + 1}`}
            schema={item}
            value={items[index]}
            onChange={(changed) => onChange(items.with(index, changed ?? blank))}
          />
        </Removable>
      ))}
      <Add label={label} onClick={() => onChange([...items, blank])} />
    </Group>
  );
}

/** An object whose members the user names. */
export function MapField(props: FieldProps) {
  const { label, schema, value, onChange } = props;
  const members = membersOf(value);
  const [patterned] = Object.values(schema.patternProperties ?? {});
  const member = resolve(patterned ?? membersOf(schema.additionalProperties), useContext(DefinitionsContext));

  return (
    <Group {...props}>
      {Object.entries(members).map(([key, given]) => (
        <Removable key={key} label={key} onRemove={() => onChange(withMember(members, key, undefined))}>
          <Field
            label={key}
            schema={member}
            required={member.type === "object" || undefined}
            value={given}
            onChange={(changed) => onChange(withMember(members, key, changed ?? ""))}
          />
        </Removable>
      ))}
      <NewName
        label={label}
        kind={schema["x-names"]}
        onAdd={(name) => Object.hasOwn(members, name) || onChange(withMember(members, name, blankFor(member)))}
      />
    </Group>
  );
}

export function NewName({ label, kind, onAdd }: { label: string; kind?: string; onAdd: (name: string) => void }) {
  const [name, setName] = useState("");

  function add() {
    if (name.trim()) onAdd(name.trim());
    setName("");
  }

  return (
    <div className="row">
      <NameInput
        kind={kind}
        label={`a name for ${label}`}
        aria-label={`New name in ${label}`}
        placeholder="Name"
        value={name}
        onText={setName}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          add();
        }}
      />
      <Add label={label} onClick={add} />
    </div>
  );
}

/** One of several objects, told apart by one property. */
export function Variant({ schema, value, onChange, label }: MembersProps & { label?: string }) {
  const tag = schema.discriminator?.propertyName ?? "";
  const variants = variantsOf(schema, useContext(DefinitionsContext));
  const chosen = membersOf(value)[tag];
  const variant = variants.find((one) => tagsOf(one, tag).includes(chosen));
  const tags = variants.flatMap((one) => tagsOf(one, tag));
  const labels = Object.assign({}, ...variants.map((one) => one.properties?.[tag]?.["x-labels"]));
  const shared = Object.fromEntries(Object.entries(membersOf(value)).filter(([name]) => !variant?.properties?.[name]));
  return (
    <>
      {(tags.length > 1 || !variant) && (
        <Field
          label={label ? `${label} ${tag}` : titleOf(tag)}
          bare={Boolean(label)}
          schema={{ enum: tags, "x-labels": labels }}
          value={chosen}
          onChange={(next) => onChange(next || Object.keys(shared).length ? withMember(shared, tag, next) : undefined)}
        />
      )}
      {variant && (
        <Properties
          key={String(chosen)}
          schema={without(leadingWith(variant, ["host", "port", ...(variant.required ?? []), "url"]), [tag])}
          value={value}
          onChange={onChange}
        />
      )}
    </>
  );
}

export function VariantField(props: FieldProps) {
  return (
    <Group {...props}>
      <Variant {...props} />
    </Group>
  );
}
