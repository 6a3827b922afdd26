"""Words that say little about what a text is about."""

_FILLER = """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing don each for from had has have he hello her here hi his how i if
    in into is it its just let ll m may me might more most much must my no not now of off ok okay
    on once only or other our out over per please re s same she should so some such t than thank
    thanks that the their them then there these they this those to too under up us ve very via was
    we were what when where which while who why will with would yes you your
"""
# These words are so usual in talk about analysis that sharing one says little, however few memories
# have it.
_EVERYDAY = """
    add agent always analyse analysis analyze answer average between calculate cell change chart
    check code column compare compute count create csv data dataset different error every explain
    fail figure file find first fix folder get give go good group help keep know last like line
    list load look make many mean name need never new next node note notebook number one open
    output plot print project put py python question read report result row run save say script
    see set show start step summarise summarize summary table take tell test thing think three time
    today total try two type use value variable want way work write
    一下 一个 为什 什么 代码 使用 全部 分析 列出 可以 告诉 如何 已经 帮我 平均 应该 怎么 所有
    报告 数据 文件 时候 显示 比较 没有 然后 现在 生成 画图 结果 统计 脚本 表格 计算 读取 运行
    进行 问题 需要 项目
"""
# These words are common to many subjects. Sharing one is chance, but sharing two may not be.
_ORDINARY = """
    able above accept access across act actual adjust age agree allow almost along already although
    amount another anything appear apply approach area around array ask assume attempt available
    avoid back bad bar base basic become begin behind believe below best better big bit black block
    blue body bottom box break bring build call care carry case category cause center certain chance
    choice choose class clean clear close collect color colour combine come comment common complete
    concern condition confirm connect consider contain context continue control convert copy correct
    correlation cost cover cross current custom customer cut date day deal decide decrease deep
    default define delete depend describe detail develop difference direct display distribution
    divide done double down draw drop due duplicate during early easy edit effect either else empty
    end enough enter entire equal estimate even event ever exact example except exist expect explore
    export express extra fact fall false far fast feature feel few field fill filter final fine
    finish fit follow force form format forward free front full function further general generate
    graph great green grow half hand handle happen hard head height hide high hold hour idea
    identify ignore image import important improve include increase index indicate information input
    insert inside instead interest issue item join key kind label large late later lead learn least
    leave left legend length less level light limit linear link little local log long lose lot low
    main manage manager mark match matter maximum maybe measure median merge message method middle
    min minimum minute miss missing model month move multiple near negative nice none normal
    normalise normalize nothing notice null object old option order original outside overall own
    page pair parameter part pass past pattern people percent perform perhaps period pick piece
    place plan point position positive possible power predict prefer prepare present pretty previous
    probably problem process produce provide quick quite raise random range rank rate rather ratio
    raw reach ready real reason recent record red reduce refer relate relationship remain remember
    remove rename repeat replace request require rerun rest return review right round rule sample
    scale search second select send separate series several shape share short side sign significant
    similar simple since single size skip slow small something sort source space special specific
    split standard state statistic stay still stop store string structure suggest sum support sure
    system target task term text though threshold through title together top track transform trend
    true turn understand unique unit until update upper user usual various version view wait week
    weight well whether white whole wide within without word wrong year yet zero
    一样 不同 主要 之间 今天 修改 关系 内容 出现 分布 删除 包含 发现 变化 可能 增加 处理 多少 开始
    情况 所以 方法 时间 最后 检查 正确 每个 注意 添加 直接 相关 继续 解释 设置 输出 选择 通过 部分
    重新 错误 默认
"""

FILLER = frozenset(_FILLER.split())
EVERYDAY = frozenset(_EVERYDAY.split())
ORDINARY = frozenset(_ORDINARY.split())
PARTICLES = frozenset("的了是在和与或我你他她它们这那请把被吗呢吧就都也很个按")
