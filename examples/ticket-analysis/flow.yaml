# Reads the ticket database and the support handbook at the same time, and has a model combine the two.
# docs/reference/datasets.md has the commands that set it up.
name: ticket-analysis
nodes:
  - id: start
    type: start
    data:
      inputs:
        - {name: question, type: string, required: true}
  - id: tickets
    type: data_source
    data: {connection: tickets, question: "{{trigger.question}}", limit: 50}
  - id: handbook
    type: knowledge_retrieval
    data: {knowledgeBase: support-handbook, query: "{{trigger.question}}", maxResults: 3}
  - id: analysis
    type: model
    data:
      systemPrompt: >-
        You analyse support tickets. Take figures only from the rows, and advice only from the handbook, which you
        cite by number.
      prompt: |
        {{trigger.question}}

        Rows of {{steps.tickets.generatedQuery}}:
        {{steps.tickets.rows}}

        Handbook:
        {{steps.handbook.content}}
  - id: end
    type: end
    data:
      outputs: {sql: "{{steps.tickets.generatedQuery}}"}
      reply: "{{steps.analysis.content}}"
edges:
  - {source: start, target: tickets}
  - {source: start, target: handbook}
  - {source: tickets, target: analysis}
  - {source: handbook, target: analysis}
  - {source: analysis, target: end}
