"""The words of each language that carry grammar and no subject, so that a search leaves them out.

Each list goes by kind: articles and quantifiers, pronouns, question words, prepositions,
conjunctions and particles, then the forms of "be", "have" and the like. Published lists tend to add
words such as "home", "work" and "name", which are just what people ask their memory about.
"""

# The keys are the names of Snowball stemmers.
IN_LATIN_SCRIPT = {
    # With what an apostrophe leaves of "it's", "we'll" and "I've".
    "english": """
        a an the this that these those all any both each few many more most much no other own
        same some such
        i me my mine myself you your yours yourself yourselves he him his himself she her hers
        herself it its itself we us our ours ourselves they them their theirs themselves
        what which who whom when where why how
        about above after against at before below between by down during for from in into of off
        on out over through to under until up with
        and as because but if nor or so than while
        again also ever further here just not now once only then there too very
        am are be been being is was were had has have having did do does doing
        can could might must should will would
        d ll m re s t ve
    """,
    "portuguese": """
        o a os as um uma este esta estes estas esse essa esses essas aquele aquela aqueles aquelas
        isto isso aquilo mais muito mesmo
        eu tu você vocês ele ela eles elas nós me te se lhe lhes nos vos meu minha meus minhas teu
        tua teus tuas seu sua seus suas nosso nossa nossos nossas dele dela deles delas
        que qual quais quem quando onde como
        de do da dos das em no na nas num numa ao aos à às por pelo pela pelos pelas para com sem
        até entre depois
        e ou mas nem porque não já só também
        ser sou é somos são era eram fui foi fomos foram seja sejam fosse for será serão seria
        estar estou está estamos estão estava estavam estive esteve esteja
        ter tenho tem temos têm tinha tinham tive teve tiveram tenha terá teria há havia houve
    """,
    "spanish": """
        el la los las lo un una uno unos unas este esta estos estas esto ese esa esos esas eso
        todo todos otro otra otros otras algo algunos algunas nada más muy mucho muchos poco tanto
        yo tú él ella ellos ellas usted nosotros nosotras vosotros vosotras me te se le les nos os
        mí ti mi mis tu tus su sus mío mía tuyo tuya suyo suya nuestro nuestra nuestros nuestras
        qué cuál cuáles quién quiénes cuándo dónde cómo
        a al de del en con sin por para sobre entre desde hasta contra durante ante antes
        y e o ni pero porque si no ya también
        ser soy eres es somos son era eran fui fue fueron sea sean será sería sido
        estar estoy estás está estamos están estaba estaban estuve estuvo
        he has ha hemos han hay había habían hubo haya habrá habría
        tengo tienes tiene tenemos tienen tenía tuve tuvo tenga tenido
    """,
    "french": """
        le la les l un une des du ce cet cette ces c même
        je j tu il elle on nous vous ils elles me m te t se s moi toi lui eux y en
        mon ma mes ton ta tes son sa ses notre nos votre vos leur leurs
        que qu qui quoi quel quelle quels quelles quand où comment
        à au aux de d dans par pour sur avec
        et ou mais ne n pas
        suis es est sommes êtes sont étais était étions étiez étaient été étant fut soit soient
        serai sera seront serais serait
        ai as a avons avez ont avais avait avions aviez avaient eu ayant ait aurai aura auront
        aurais aurait
    """,
    "german": """
        der die das den dem des ein eine einen einem einer eines kein keine keinen keinem keiner
        dies diese dieser dieses diesen diesem jede jeder jedes jeden jedem alle allen aller alles
        andere anderen einige etwas nichts viel
        ich du er sie es wir ihr man mich mir dich dir sich ihn ihm ihnen uns euch selbst
        mein meine meinen meinem meiner meines dein deine deinen deinem deiner sein seine seinen
        seinem seiner ihre ihren ihrem ihrer unser unsere unseren unserem euer eure
        was wer wen wem wie wo wann warum welche welcher welches welchen welchem
        an am auf aus bei bis durch für gegen hinter in im ins mit nach ohne über um unter von vom
        vor während zu zum zur zwischen
        und oder aber als ob weil wenn dass denn damit sondern
        also auch da dann doch dort hier jetzt nicht noch nun nur sehr so wieder
        bin bist ist sind war warst waren gewesen habe hab hast hat haben hatte hatten
        werde wird werden würde würden kann können könnte muss musste soll sollte will wollen wollte
    """,
    "italian": """
        il lo la i gli le l un uno una questo questa questi queste quello quella quelli quelle
        tutto tutti più
        io tu lui lei noi voi loro mi ti si ci c vi li ne mio mia miei mie tuo tua tuoi tue suo sua
        suoi sue nostro nostra nostri nostre vostro vostra vostri vostre
        che chi cui qual quale quali quanto quanta quanti quante quando dove come perché
        a ad al allo alla ai agli alle all di del dello della dei degli delle dell da dal dallo
        dalla dai dagli dalle dall in nel nello nella nei negli nelle nell su sul sullo sulla sui
        sugli sulle sull con col per tra fra contro
        e ed o ma se anche non
        sono sei è siamo siete ero era erano fu sia sarà sarebbe sto sta stiamo stanno stava
        ho hai ha abbiamo avete hanno avevo aveva avevano avuto abbia avrà avrebbe
    """,
    "dutch": """
        de het een deze die dit dat geen alles iets niets iemand veel meer andere
        ik je jij u hij zij ze wij we men me mij zich hem haar hen hun ons mijn jouw uw onze zelf
        wat wie waar wanneer waarom hoe welk welke
        aan bij door in met na naar om onder op over te tegen tot uit van voor zonder
        en of maar als dan omdat want dus toen
        al daar er hier niet nog nu ook toch zo
        ben bent is zijn was waren geweest heb hebt heeft hebben had word wordt worden werd
        kan kon kunnen moet wil zal zou
    """,
    "swedish": """
        en ett den det de denna detta dessa alla allt någon något några ingen samma sådan mycket
        jag du han hon vi ni man mig dig sig honom henne oss er dem själv min mitt mina din ditt
        dina sin sitt sina hans hennes dess vår vårt våra ert era deras
        vad vem var vart när hur varför vilken vilket vilka
        av efter från för hos i inom med mellan mot om på till under upp ut utan vid åt över
        och eller men att som än då där här inte ej ju nu så
        är vara varit har hade ha blir blev bli blivit kan kunde ska skulle
    """,
    "turkish": """
        bir bu şu o bunu şunu onu her hep hepsi hiç bazı birkaç tüm çok az daha en şey
        ben sen biz siz onlar beni seni bana sana ona benim senin onun bizim sizin onların kendi
        ne neden niçin niye nasıl nerede nereye kim kimin hangi mı mi mu mü
        için ile gibi kadar göre diye
        ve veya ya ama fakat çünkü eğer ise ki de da hem yani değil
        idi olan olarak oldu olduğu
    """,
}

IN_OTHER_SCRIPTS = """
    этот эта это эти этого этой этом эту тот та то те того том такой весь вся всё все всех
    я ты он она оно мы вы они меня мне тебя тебе его него ему им ним её неё ей ней нас нам вас вам
    их них себя себе мой моя моё мои твой наш ваш свой свою сам
    что чего чем кто какой какая какие где куда когда как почему зачем
    без в во для до за из к ко на над о об от перед по под после при про с со у через между
    а и или но если чтобы потому хотя бы же ли не ни нет вот даже ещё уже только тоже так там тут
    здесь тогда
    быть был была было были будет есть может можно надо

    这 那 这个 那个 这些 那些 这样 那样 这里 那里 一个 一些 个 些 每 各 某
    我 你 您 他 她 它 们 我们 你们 他们 她们 它们 咱们 自己 我的 你的 他的 她的 其
    谁 哪 啥 什 么 什么 怎 怎么 怎样 如何 为何 哪个 哪些 哪里 哪儿 多少 几
    在 从 向 对 给 把 被 比 跟 于 为 以 由 到 关于 对于 为了
    和 与 及 或 而 但 或者 而且 但是 可是 因为 所以 如果 虽然 然后 还是 以及
    的 地 得 了 着 过 之 所 吗 呢 吧 啊 呀 嘛 不 也 都 就 还 又 再 才 很
    是 有 能 要 不是 就是 可以
"""

# A message made only of these has no subject: greetings, thanks and assent, and what pads them.
SMALL_TALK = """
    hi hello hey there good morning afternoon evening night bye goodbye how are you thanks thank
    a lot so very much ok okay yes yeah no please sure great cool
    oi olá bom boa dia tarde noite tudo bem obrigado obrigada muito sim não tchau
    hola buenos buenas días tardes noches gracias muchas sí adiós bonjour bonsoir salut merci
    beaucoup oui non hallo guten morgen tag abend danke ja nein tschüss ciao buongiorno grazie
    привет здравствуйте спасибо да нет пока 你好 您好 谢谢 再见 好的 こんにちは ありがとう
"""
